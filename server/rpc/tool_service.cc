#include <future>

#include "absl/cleanup/cleanup.h"
#include "backend/base/text_fields.h"
#include "glovebox/v1/services.grpc.pb.h"
#include "server/job/requests.h"
#include "server/rpc/calls.h"
#include "server/rpc/services.h"
#include "server/text/render.h"

namespace glovebox::server {
namespace {

using grpc::ServerContext;
using ExecStreamCall = grpc::ServerReaderWriter<v1::ExecStreamResponse, v1::ExecStreamRequest>;

absl::Status NoFirstMessage() {
  return Error(Reason::kBadRequest, "the call ended before its first message; send one");
}

// A command does not outlive the call that asked for it. For one that has ended this is free.
void StopAndWait(Run& run) {
  run.Cancel();
  run.Wait(Deadline::Never()).IgnoreError();
}

absl::Status FeedStdin(const ByteSource& source, int64_t sent, const Limits& limits, Run& run) {
  while (true) {
    GB_ASSIGN_OR_RETURN(const std::string part, source());
    if (part.empty()) break;
    sent += static_cast<int64_t>(part.size());
    if (sent > limits.Get(Bound::kStdin)) return TooMuchStdin(limits);
    GB_RETURN_IF_ERROR(run.WriteStdin(part, Deadline::Never()));
  }
  run.CloseStdin();
  return absl::OkStatus();
}

absl::StatusOr<v1::ExecResponse> RelayOutput(Run& run, ExecStreamCall* call,
                                             const Deadline& deadline) {
  const absl::Cleanup stop = [&] { StopAndWait(run); };
  while (true) {
    GB_ASSIGN_OR_RETURN(std::optional<OutputChunk> chunk, run.NextOutput(deadline));
    if (!chunk) return run.Wait(deadline);
    v1::ExecStreamResponse message;
    *(chunk->stream == Stream::kStdout ? message.mutable_stdout() : message.mutable_stderr()) =
        std::move(chunk->bytes);
    if (!call->Write(message)) return CallerGone();
  }
}

// A handler cannot return while its read is pending, and only the client's half-close or a
// cancellation ends a read.
absl::Status EndStdin(std::future<absl::Status>& feeder, ServerContext* context,
                      ExecStreamCall* call) {
  if (feeder.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
    v1::ExecStreamResponse message;
    message.set_stdin_unwanted(true);
    call->Write(message);
    if (feeder.wait_for(std::chrono::seconds(30)) != std::future_status::ready)
      context->TryCancel();
  }
  return feeder.get();
}

class ToolService final : public v1::ToolService::Service {
 public:
  explicit ToolService(Worker& worker) : worker_(worker), limits_(worker.limits()) {}

  grpc::Status Exec(ServerContext* context, const v1::ExecRequest* request,
                    v1::ExecResponse* response) override {
    return Handle("Exec", context, [&]() -> absl::Status {
      GB_ASSIGN_OR_RETURN(const SessionUse use, worker_.Use(request->session_id()));
      GB_ASSIGN_OR_RETURN(const Command command,
                          ToCommand(*request, use.session->shape(), limits_));
      GB_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run, worker_.Start(use, command));
      const absl::Cleanup stop = [&] { StopAndWait(*run); };
      GB_ASSIGN_OR_RETURN(*response, run->Wait(DeadlineOf(context)));
      if (request->as_text()) {
        response->set_text(text::RenderExec(command.argv, *response));
        response->clear_stdout();
        response->clear_stderr();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ExecStream(ServerContext* context, ExecStreamCall* call) override {
    return Handle("ExecStream", context, [&]() -> absl::Status {
      v1::ExecStreamRequest first;
      if (!call->Read(&first)) return NoFirstMessage();
      v1::ExecRequest& request = *first.mutable_start();
      request.mutable_stdin()->append(first.stdin());
      GB_ASSIGN_OR_RETURN(const SessionUse use, worker_.Use(request.session_id()));
      GB_ASSIGN_OR_RETURN(Command command, ToCommand(request, use.session->shape(), limits_));
      if (!first.keep_output()) command.returned_output_bytes.reset();
      command.more_stdin = first.stream_stdin();
      GB_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run, worker_.Start(use, command));

      std::future<absl::Status> feeder;
      if (command.more_stdin) {
        feeder = std::async(std::launch::async, [&] {
          const ByteSource source = SourceFor(context, call, &v1::ExecStreamRequest::mutable_stdin);
          absl::Status fed =
              FeedStdin(source, static_cast<int64_t>(request.stdin().size()), limits_, *run);
          if (!fed.ok()) run->Cancel();
          return fed;
        });
      }
      absl::StatusOr<v1::ExecResponse> result = RelayOutput(*run, call, DeadlineOf(context));
      // A fault in stdin matters only if it is what stopped the command.
      const bool stopped = result.ok() && result->outcome() == v1::OUTCOME_CANCELLED;
      if (stopped && feeder.valid()) GB_RETURN_IF_ERROR(EndStdin(feeder, context, call));
      if (result.ok()) {
        v1::ExecStreamResponse message;
        if (request.as_text()) result->set_text(text::RenderExec(command.argv, *result));
        *message.mutable_result() = *result;
        call->Write(message);
      }
      if (feeder.valid()) EndStdin(feeder, context, call).IgnoreError();
      return result.status();
    });
  }

  grpc::Status ReadFile(ServerContext* context, const v1::ReadFileRequest* given,
                        grpc::ServerWriter<v1::ReadFileResponse>* writer) override {
    return Handle("ReadFile", context, [&]() -> absl::Status {
      v1::ReadFileRequest request = *given;
      GB_ASSIGN_OR_RETURN(const SessionUse use, Begin(request));
      const MessageSink<v1::ReadFileResponse> sink = SinkFor<v1::ReadFileResponse>(writer);
      if (!request.as_text()) return use.session->ReadFile(request, DeadlineOf(context), sink);
      text::NumberedLines lines(request.offset());
      v1::ReadFileResponse header;
      GB_RETURN_IF_ERROR(
          use.session->ReadFile(request, DeadlineOf(context), [&](v1::ReadFileResponse part) {
            lines.Add(std::exchange(*part.mutable_content(), ""));
            header.MergeFrom(part);
            return absl::OkStatus();
          }));
      header.set_text(lines.Finish(PathOf(request), header.remaining_lines()));
      return sink(header);
    });
  }

  grpc::Status WriteFile(ServerContext* context, grpc::ServerReader<v1::WriteFileRequest>* reader,
                         v1::WriteFileResponse* response) override {
    return Handle("WriteFile", context, [&]() -> absl::Status {
      v1::WriteFileRequest first;
      if (!reader->Read(&first)) return NoFirstMessage();
      GB_ASSIGN_OR_RETURN(const SessionUse use, Begin(first));
      const ByteSource rest = [&, more = first.more()]() mutable -> absl::StatusOr<std::string> {
        for (v1::WriteFileRequest message; reader->Read(&message);) {
          more = message.more();
          if (!message.content().empty()) return std::move(*message.mutable_content());
        }
        if (more || context->IsCancelled())
          return Error(Reason::kCancelled, "the content ended early, so nothing was written");
        return "";
      };
      GB_ASSIGN_OR_RETURN(*response, use.session->WriteFile(first, rest, DeadlineOf(context)));
      if (first.as_text()) response->set_text(text::RenderWrite(PathOf(first), *response));
      return absl::OkStatus();
    });
  }

  grpc::Status Grep(ServerContext* context, const v1::GrepRequest* given,
                    v1::GrepResponse* response) override {
    return Handle("Grep", context, [&]() -> absl::Status {
      v1::GrepRequest request = *given;
      GB_ASSIGN_OR_RETURN(const SessionUse use, Begin(request));
      GB_ASSIGN_OR_RETURN(*response, use.session->Grep(request, DeadlineOf(context)));
      if (request.as_text()) {
        response->set_text(text::RenderGrep(request, *response));
        response->clear_matches();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Glob(ServerContext* context, const v1::GlobRequest* given,
                    v1::GlobResponse* response) override {
    return Handle("Glob", context, [&]() -> absl::Status {
      v1::GlobRequest request = *given;
      GB_ASSIGN_OR_RETURN(const SessionUse use, Begin(request));
      GB_ASSIGN_OR_RETURN(*response, use.session->Glob(request, DeadlineOf(context)));
      if (request.as_text()) {
        response->set_text(text::RenderGlob(request, *response));
        response->clear_files();
      }
      return absl::OkStatus();
    });
  }

 private:
  template <typename Request>
  absl::StatusOr<SessionUse> Begin(Request& request) {
    GB_ASSIGN_OR_RETURN(SessionUse use, worker_.Use(request.session_id()));
    GB_RETURN_IF_ERROR(Complete(request, limits_));
    return use;
  }

  Worker& worker_;
  const Limits& limits_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeToolService(Worker& worker) {
  return std::make_unique<ToolService>(worker);
}

}  // namespace glovebox::server
