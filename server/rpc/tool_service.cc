#include <future>

#include "absl/cleanup/cleanup.h"
#include "backend/base/text_fields.h"
#include "glovebox/v1/services.grpc.pb.h"
#include "server/job/commands.h"
#include "server/job/requests.h"
#include "server/rpc/calls.h"
#include "server/text/render.h"

namespace glovebox::server {
namespace {

using grpc::ServerContext;
using ExecStreamCall = grpc::ServerReaderWriter<v1::ExecStreamResponse, v1::ExecStreamRequest>;

// A command with no request id does not outlive its call. For one that has ended this is free.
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
  explicit ToolService(Socket& socket) : socket_(socket), limits_(socket.worker.limits()) {}

  grpc::Status Exec(ServerContext* context, const v1::ExecRequest* request,
                    v1::ExecResponse* response) override {
    return Handle(socket_, "Exec", context, [&](Rpc& rpc) -> absl::Status {
      GB_ASSIGN_OR_RETURN(const Command command, Check(rpc, *request));
      GB_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run, StartCommand(rpc, *request, command));
      const absl::Cleanup stop = [&] { StopAndWait(*run); };
      GB_ASSIGN_OR_RETURN(*response, run->Wait(rpc.callers_deadline()));
      if (request->as_text()) {
        response->set_text(text::RenderExec(command.argv, *response));
        response->clear_stdout();
        response->clear_stderr();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status ExecStream(ServerContext* context, ExecStreamCall* call) override {
    return Handle(socket_, "ExecStream", context, [&](Rpc& rpc) -> absl::Status {
      v1::ExecStreamRequest first;
      GB_RETURN_IF_ERROR(ReadFirst(rpc, call, first));
      v1::ExecRequest& request = *first.mutable_start();
      request.mutable_stdin()->append(first.stdin());
      GB_ASSIGN_OR_RETURN(Command command, Check(rpc, request));
      if (!first.keep_output()) command.returned_output_bytes.reset();
      command.more_stdin = first.stream_stdin();
      GB_ASSIGN_OR_RETURN(const std::shared_ptr<Run> run, StartCommand(rpc, request, command));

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
      absl::StatusOr<v1::ExecResponse> result = RelayOutput(*run, call, rpc.callers_deadline());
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

  grpc::Status CancelCommand(ServerContext* context, const v1::CancelCommandRequest* request,
                             v1::CancelCommandResponse* response) override {
    return Handle(socket_, "CancelCommand", context, [&](Rpc& call) -> absl::Status {
      GB_RETURN_IF_ERROR(call.JoinAsTool(request->session_id()));
      call.event().Message("request", *request);
      GB_ASSIGN_OR_RETURN(const auto run, call.member()->kept_runs().Find(request->request_id()));
      GB_ASSIGN_OR_RETURN(const bool was_running, run->Cancel(call.deadline()));
      response->set_was_running(was_running);
      return absl::OkStatus();
    });
  }

  grpc::Status GetBudget(ServerContext* context, const v1::GetBudgetRequest* request,
                         v1::GetBudgetResponse* response) override {
    return Handle(socket_, "GetBudget", context, [&](Rpc& call) -> absl::Status {
      GB_RETURN_IF_ERROR(call.JoinAsTool(request->session_id()));
      *response->mutable_remaining() = call.member()->job()->Status().remaining();
      return absl::OkStatus();
    });
  }

  grpc::Status ReadFile(ServerContext* context, const v1::ReadFileRequest* given,
                        grpc::ServerWriter<v1::ReadFileResponse>* writer) override {
    return Handle(socket_, "ReadFile", context, [&](Rpc& call) -> absl::Status {
      v1::ReadFileRequest request = *given;
      GB_ASSIGN_OR_RETURN(Session* const session, Begin(call, request));
      const MessageSink<v1::ReadFileResponse> sink = SinkFor<v1::ReadFileResponse>(writer);
      ContentDigest digest;
      const absl::Cleanup record = [&] { digest.Record(call.event()); };
      text::NumberedLines lines(request.offset());
      v1::ReadFileResponse header;
      GB_RETURN_IF_ERROR(
          session->ReadFile(request, call.deadline(), [&](v1::ReadFileResponse part) {
            digest.Add(part.content());
            if (!request.as_text()) return sink(std::move(part));
            lines.Add(std::exchange(*part.mutable_content(), ""));
            header.MergeFrom(part);
            return absl::OkStatus();
          }));
      if (!request.as_text()) return absl::OkStatus();
      header.set_text(lines.Finish(PathOf(request), header.remaining_lines()));
      return sink(header);
    });
  }

  grpc::Status WriteFile(ServerContext* context, grpc::ServerReader<v1::WriteFileRequest>* reader,
                         v1::WriteFileResponse* response) override {
    return Handle(socket_, "WriteFile", context, [&](Rpc& call) -> absl::Status {
      v1::WriteFileRequest first;
      GB_RETURN_IF_ERROR(ReadFirst(call, reader, first));
      std::string start = std::exchange(*first.mutable_content(), "");
      GB_ASSIGN_OR_RETURN(Session* const session, Begin(call, first));
      GB_RETURN_IF_ERROR(call.AnnounceWrite(PathOf(first)));
      ContentDigest digest;
      const absl::Cleanup record = [&] { digest.Record(call.event()); };
      digest.Add(start);
      first.set_content(std::move(start));
      const ByteSource rest = [&, more = first.more()]() mutable -> absl::StatusOr<std::string> {
        v1::WriteFileRequest message;
        while (message.content().empty() && reader->Read(&message)) more = message.more();
        if (!call.deadline().Check("").ok() || (more && message.content().empty()))
          return Error(Reason::kCancelled, "the content ended early, so nothing was written");
        digest.Add(message.content());
        return std::move(*message.mutable_content());
      };
      GB_ASSIGN_OR_RETURN(*response, session->WriteFile(first, rest, call.deadline()));
      if (first.as_text()) response->set_text(text::RenderWrite(PathOf(first), *response));
      return absl::OkStatus();
    });
  }

  grpc::Status Grep(ServerContext* context, const v1::GrepRequest* given,
                    v1::GrepResponse* response) override {
    return Handle(socket_, "Grep", context, [&](Rpc& call) -> absl::Status {
      v1::GrepRequest request = *given;
      GB_ASSIGN_OR_RETURN(Session* const session, Begin(call, request));
      GB_ASSIGN_OR_RETURN(*response, session->Grep(request, call.deadline()));
      call.event().Number("rows", response->matches().size());
      if (request.as_text()) {
        response->set_text(text::RenderGrep(request, *response));
        response->clear_matches();
      }
      return absl::OkStatus();
    });
  }

  grpc::Status Glob(ServerContext* context, const v1::GlobRequest* given,
                    v1::GlobResponse* response) override {
    return Handle(socket_, "Glob", context, [&](Rpc& call) -> absl::Status {
      v1::GlobRequest request = *given;
      GB_ASSIGN_OR_RETURN(Session* const session, Begin(call, request));
      GB_ASSIGN_OR_RETURN(*response, session->Glob(request, call.deadline()));
      call.event().Number("rows", response->files().size());
      if (request.as_text()) {
        response->set_text(text::RenderGlob(request, *response));
        response->clear_files();
      }
      return absl::OkStatus();
    });
  }

 private:
  absl::StatusOr<Command> Check(Rpc& call, const v1::ExecRequest& request) {
    GB_RETURN_IF_ERROR(call.JoinAsTool(request.session_id()));
    // For a call that starts nothing; one that does has records of its own, with all of it.
    const auto& argv = request.raw_argv().empty() ? request.argv() : request.raw_argv();
    std::vector<std::string> start;
    for (int i = 0; i < std::min(argv.size(), 16); ++i) start.push_back(argv[i].substr(0, 256));
    call.event().Texts("argv", start);
    return ToCommand(request, call.member()->shape(), limits_);
  }

  template <typename Request>
  absl::StatusOr<Session*> Begin(Rpc& call, Request& request) {
    GB_RETURN_IF_ERROR(call.JoinAsTool(request.session_id()));
    request.DiscardUnknownFields();  // Padding would make it too large to record.
    call.event().Message("request", request);
    UseWorkspacePaths(request, call.member()->shape());
    GB_RETURN_IF_ERROR(Complete(request, limits_));
    return call.Begin();
  }

  Socket& socket_;
  const Limits& limits_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeToolService(Socket& socket) {
  return std::make_unique<ToolService>(socket);
}

}  // namespace glovebox::server
