// A file's bytes as the text that a reader sees, and the way back.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace glovebox::toolbox {

enum class Encoding {
  kUtf8,  // With U+FFFD for each byte that is not.
  kLatin1,
  kUtf16Little,
  kUtf16Big,
};

// What `bytes` may be in, the likeliest first.
std::vector<Encoding> EncodingsOf(absl::string_view bytes);

// Nothing if `text`, which is UTF-8, has a character that `encoding` lacks.
std::optional<std::string> Encode(absl::string_view text, Encoding encoding);

// `bytes` must outlive it.
class TextView {
 public:
  // With `fold_line_endings`, CRLF is seen as LF.
  TextView(absl::string_view bytes, Encoding encoding, bool fold_line_endings);

  // UTF-8, without a byte order mark.
  const std::string& text() const { return text_; }

  struct Position {
    size_t byte;
    bool crlf;  // Whether its line ends so or, being the last, follows one that does.
  };
  // Where these offsets in `text`, which must be in order and between characters, are in the file.
  std::vector<Position> Locate(const std::vector<size_t>& offsets) const;

 private:
  // Appends the character at `at` to `text`, and returns how many bytes it has.
  size_t Step(size_t at, std::string& text) const;

  absl::string_view bytes_;
  Encoding encoding_;
  bool fold_;
  size_t start_ = 0;
  std::string text_;
};

}  // namespace glovebox::toolbox
