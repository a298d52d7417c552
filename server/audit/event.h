#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"

namespace google::protobuf {
class Message;
}

namespace glovebox::audit {

inline constexpr size_t kMaxMessageBytes = size_t{256} * 1024;

// The fields of one record. They are written as printable ASCII whatever bytes they are given, so
// no text can end a line or reach a terminal as an escape sequence.
class Event {
 public:
  explicit Event(absl::string_view name) { Text("event", name); }

  // Bytes that are not UTF-8 are replaced, and then "raw_`key`" has the original, in base64.
  Event& Text(const std::string& key, absl::string_view bytes);
  Event& Texts(const std::string& key, const std::vector<std::string>& items);
  Event& Number(const std::string& key, uint64_t value);
  Event& Flag(const std::string& key, bool value);
  // As proto3 JSON. A message over kMaxMessageBytes leaves only its size, in "`key`_bytes".
  Event& Message(const std::string& key, const google::protobuf::Message& message);
  // Sets `status` to "OK" or the error's reason, and `message`.
  Event& Status(const absl::Status& status);

  // The inside of a JSON object, with sorted keys.
  std::string Members() const;

 private:
  std::map<std::string, std::string> fields_;  // Each value is JSON.
};

}  // namespace glovebox::audit
