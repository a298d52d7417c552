// Ways to show arbitrary bytes as text.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace glovebox {

// Decodes the character that `bytes` starts with. A length of 0 means that it is not valid UTF-8.
struct Decoded {
  char32_t code_point = 0;
  size_t length = 0;
};
Decoded DecodeUtf8(absl::string_view bytes);

bool IsUtf8(absl::string_view bytes);

// Valid UTF-8, with U+FFFD for each byte that is not.
std::string LossyUtf8(absl::string_view bytes);

// At most the first `most` bytes, and not part of a character.
absl::string_view ClipUtf8(absl::string_view bytes, size_t most);

// One line that is safe in a log or terminal: control characters other than tab, direction
// overrides and invalid bytes are shown as escapes. Applying it twice changes nothing more.
std::string Printable(absl::string_view bytes);

// Printable, between single quotes, and shortened if long: how messages show outside text.
std::string Quoted(absl::string_view bytes);

// As one word of a POSIX shell.
std::string ShellWord(const std::string& word);
std::string ShellLine(const std::vector<std::string>& words);

// The first few of `items`, quoted, and how many more there are.
std::string QuotedList(const std::vector<std::string>& items);

}  // namespace glovebox
