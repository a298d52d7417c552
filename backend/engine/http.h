// HTTP over a Unix socket, by libcurl. Nothing is taken from the environment.
#pragma once

#include <string>

#include "backend/base/deadline.h"
#include "backend/base/fd.h"

namespace glovebox::engine {

struct HttpRequest {
  std::string method;
  std::string target;
  std::string json = {};     // The body, if not empty.
  ByteSource tar = nullptr;  // Or a streamed body. An error from it is the call's error.
  ByteSink sink = nullptr;   // Takes the body of a 200 response as it arrives. Likewise.
};

struct HttpResponse {
  int status = 0;
  std::string api_version;  // The Api-Version header.
  std::string body;
};

// Any HTTP status is a response. After an error, whether the request took effect is unknown.
absl::StatusOr<HttpResponse> Send(const std::string& socket, const HttpRequest& request,
                                  const Deadline& deadline);

// A non-blocking connection on which nothing has been sent.
absl::StatusOr<Fd> Connect(const std::string& socket, const Deadline& deadline);

// Sends all of `bytes` on a non-blocking socket.
absl::Status SendAll(int socket, absl::string_view bytes, const Deadline& deadline);

std::string UrlEncode(absl::string_view text);

}  // namespace glovebox::engine
