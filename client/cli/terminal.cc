#include "client/cli/terminal.h"

#include <unistd.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "backend/base/escape.h"

namespace glovebox::cli {
namespace {

// How many bytes at the end may mean something else once more have come.
size_t Undecided(absl::string_view text) {
  if (!text.empty() && text.back() == '\r') return 1;
  for (size_t count = 1; count <= std::min<size_t>(3, text.size()); ++count) {
    const absl::string_view end = text.substr(text.size() - count);
    if (static_cast<unsigned char>(end[0]) >= 0xC0) return IsUtf8(end) ? 0 : count;
    if (static_cast<unsigned char>(end[0]) < 0x80) break;
  }
  return 0;
}

}  // namespace

SandboxOutput::SandboxOutput(int fd, bool raw) : fd_(fd), escape_(!raw && isatty(fd) != 0) {}

SandboxOutput::~SandboxOutput() { WriteAll(fd_, Printable(held_)).IgnoreError(); }

absl::Status SandboxOutput::Write(absl::string_view bytes) {
  if (!escape_) return WriteAll(fd_, bytes);
  std::string text = absl::StrCat(held_, bytes);
  held_ = text.substr(text.size() - Undecided(text));
  text.resize(text.size() - held_.size());
  absl::StrReplaceAll({{"\r\n", "\n"}}, &text);
  return WriteAll(fd_, absl::StrJoin(absl::StrSplit(text, '\n'), "\n",
                                     [](std::string* out, absl::string_view line) {
                                       *out += Printable(line);
                                     }));
}

}  // namespace glovebox::cli
