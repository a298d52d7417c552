#pragma once

#include <string>

#include "absl/strings/string_view.h"

namespace glovebox::cli {

// Lets an untrusted program draw on a terminal, and do nothing else to it. Text, colours and cursor
// movement pass. Sequences that reach the clipboard, the title, the window, a printer or files do
// not.
class EscapeFilter {
 public:
  // Returns what may be shown. The start of a sequence or character is held until its end comes.
  std::string Add(absl::string_view bytes);

 private:
  enum class State { kText, kEscape, kControl, kString };

  void Take(char32_t c, absl::string_view bytes, std::string& shown);

  State state_ = State::kText;
  std::string held_;
  std::string sequence_;
};

}  // namespace glovebox::cli
