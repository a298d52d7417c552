#include "backend/repo/data_only.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"

namespace glovebox::repo {
namespace {

using namespace std::string_literals;

bool StartsWithAny(absl::string_view content, std::initializer_list<std::string> starts) {
  return std::any_of(starts.begin(), starts.end(),
                     [&](const std::string& start) { return absl::StartsWith(content, start); });
}

// "cos\nsystem\n(": protocol 0's way to name something to call.
bool NamesAGlobal(absl::string_view content) {
  if (!absl::StartsWith(content, "c")) return false;
  size_t at = 1;
  for (int line = 0; line < 2; ++line, ++at) {
    const size_t start = at;
    while (at < content.size() && (absl::ascii_isalnum(static_cast<unsigned char>(content[at])) ||
                                   content[at] == '_' || content[at] == '.'))
      ++at;
    if (at == start || at == content.size() || content[at] != '\n') return false;
  }
  return StartsWithAny(content.substr(at), {"(", ")", "p0\n", "q\0"s});
}

}  // namespace

bool LooksExecutable(absl::string_view content) {
  const absl::string_view start = content.substr(0, 1024);
  const bool bytecode = start.size() >= 16 && start.substr(1, 3) > "\x0A\r\n" &&
                        start.substr(1, 3) < "\x10" && start.substr(2, 2) == "\r\n" &&
                        start.substr(5, 3) == "\0\0\0"s;
  return StartsWithAny(start, {"\177ELF", "#!/", "#! /", "\0asm"s, "\xCA\xFE\xBA\xBE",
                               "\xCF\xFA\xED\xFE", "\xCE\xFA\xED\xFE"}) ||
         (absl::StartsWith(start, "MZ") && absl::StrContains(start, '\0')) || bytecode;
}

bool LooksPickled(absl::string_view name, absl::string_view content) {
  for (const char* ending : {".pkl", ".pickle", ".joblib", ".dill", ".pkl.gz", ".pickle.gz"}) {
    if (absl::EndsWithIgnoreCase(name, ending)) return true;
  }
  const absl::string_view start = content.substr(0, 1024);
  if (StartsWithAny(start, {"\x80\x02", "\x80\x03", "\x80\x04", "\x80\x05"})) return true;
  if (absl::StartsWith(start, "PK\3\4")) return absl::StrContains(start, ".pkl");  // PyTorch.
  if (absl::StartsWith(start, "\x93NUMPY"))
    return absl::StrContains(start.substr(0, start.find('\n')), "|O");
  return absl::EndsWith(content, ".") &&
         (NamesAGlobal(start) || StartsWithAny(start, {"(dp0\n", "(lp0\n", "}q\0"s, "]q\0"s}));
}

}  // namespace glovebox::repo
