// The shapes of a gRPC call. Private to client/lib.
#pragma once

#include <optional>

#include "backend/base/errors.h"
#include "backend/base/units.h"
#include "client/lib/connection.h"

namespace glovebox::client {

inline absl::Status BadReply(absl::string_view what) {
  return Error(Reason::kBadReply, "the worker sent ", what, "; do not use it again");
}

template <typename Call, typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Unary(Call&& call, Stub& stub,
                               grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                            Response*),
                               const Request& request) {
  Response response;
  GB_RETURN_IF_ERROR(call.Translate((stub.*method)(call.context(), request, &response)));
  return response;
}

// Sends `first`, then what `produce` gives, each part in the `content` of a copy of `each`, then
// an empty message.
template <typename Call, typename Request>
absl::Status Upload(Call& call, grpc::ClientWriter<Request>& writer, const Request& first,
                    std::string* (Request::*content)(), const Producer& produce,
                    const Request& each = {}) {
  bool open = writer.Write(first);
  const absl::Status produced = produce([&](absl::string_view bytes) {
    for (Request message = each; open && !bytes.empty();
         bytes.remove_prefix((message.*content)()->size())) {
      *(message.*content)() = std::string(bytes.substr(0, kChunkBytes));
      open = writer.Write(message);
    }
    return open ? absl::OkStatus() : absl::AbortedError("the daemon ended the call");
  });
  if (open && !produced.ok()) {
    call.context()->TryCancel();  // A half-close would pass off a part as the whole.
    writer.Finish();
    return produced;
  }
  if (open) writer.WriteLast(Request(), {});
  return call.Translate(writer.Finish());
}

// Returns the first message, with every message's `content` passed to `sink` instead.
template <typename Call, typename Response>
absl::StatusOr<Response> Download(Call& call, grpc::ClientReader<Response>& reader,
                                  std::string* (Response::*content)(), uint64_t most,
                                  const ByteSink& sink) {
  std::optional<Response> first;
  uint64_t total = 0;
  for (Response message; reader.Read(&message);) {
    const std::string part = std::exchange(*(message.*content)(), "");
    total += part.size();
    if (absl::Status taken =
            total <= most ? sink(part) : BadReply("more than " + FormatBytes(most));
        !taken.ok()) {
      call.context()->TryCancel();
      reader.Finish();
      return taken;
    }
    if (!first) first = message;
  }
  GB_RETURN_IF_ERROR(call.Translate(reader.Finish()));
  if (!first) return BadReply("no response");
  return *std::move(first);
}

}  // namespace glovebox::client
