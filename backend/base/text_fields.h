// The API's pairs of fields, such as `path` and `raw_path` (see tools.proto).
#pragma once

#include <string>

#include "backend/base/escape.h"

namespace glovebox {

// The bytes that a pair stands for.
inline const std::string& TextOrRaw(const std::string& text, const std::string& raw) {
  return raw.empty() ? text : raw;
}

template <typename Message>
const std::string& PathOf(const Message& message) {
  return TextOrRaw(message.path(), message.raw_path());
}

// Fills a request's pair: one field of the two.
inline void SetRequestPair(const std::string& bytes, std::string* text, std::string* raw) {
  *(IsUtf8(bytes) ? text : raw) = bytes;
}

template <typename Request>
void SetRequestPath(const std::string& bytes, Request& request) {
  SetRequestPair(bytes, request.mutable_path(), request.mutable_raw_path());
}

// Fills a response's pair: always the text, and the bytes too if they differ.
inline void SetResponsePair(const std::string& bytes, std::string* text, std::string* raw) {
  *text = LossyUtf8(bytes);
  if (*text != bytes) *raw = bytes;
}

template <typename Response>
void SetResponsePath(const std::string& bytes, Response& response) {
  SetResponsePair(bytes, response.mutable_path(), response.mutable_raw_path());
}

}  // namespace glovebox
