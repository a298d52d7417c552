// What every handler needs: the call's deadline, its streams and its status.
#pragma once

#include <grpcpp/server_context.h>
#include <spdlog/spdlog.h>

#include "backend/base/deadline.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/sandbox/session.h"

namespace glovebox::server {

inline absl::Status CallerGone() { return Error(Reason::kCancelled, "the caller has gone"); }

inline Deadline DeadlineOf(grpc::ServerContext* context) {
  return Deadline(absl::FromChrono(context->deadline()),
                  [context] { return context->IsCancelled(); });
}

// Runs a handler's body, logs a failure, and gives the status its reason.
template <typename Body>
grpc::Status Handle(const char* method, grpc::ServerContext* context, Body body) {
  const absl::Status status = body();
  if (status.ok()) {
    spdlog::debug("{}: OK", method);
    return grpc::Status::OK;
  }
  // The message travels percent-encoded in metadata, of which a client accepts 8 KiB.
  constexpr size_t kLongest = 2400;
  const std::string reason = ReasonName(status).empty() ? "INTERNAL" : ReasonName(status);
  const std::string message =
      absl::StrCat(reason, ": ", LossyUtf8(Printable(status.message()).substr(0, kLongest)));
  const bool ours = absl::IsInternal(status) || absl::IsUnavailable(status);
  spdlog::log(ours ? spdlog::level::err : spdlog::level::info, "{}: {}", method, message);
  context->AddTrailingMetadata("glovebox-reason", reason);
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

template <typename Message, typename Writer>
MessageSink<Message> SinkFor(Writer* writer) {
  return [writer](const Message& message) {
    return writer->Write(message) ? absl::OkStatus() : CallerGone();
  };
}

// The `content` of each message that the client sends. A broken call is an error, not an end.
template <typename Message, typename Reader>
ByteSource SourceFor(grpc::ServerContext* context, Reader* reader,
                     std::string* (Message::*content)()) {
  return [=]() -> absl::StatusOr<std::string> {
    for (Message message; reader->Read(&message);) {
      if (std::string* part = (message.*content)(); !part->empty()) return std::move(*part);
    }
    if (context->IsCancelled()) return CallerGone();
    return "";
  };
}

}  // namespace glovebox::server
