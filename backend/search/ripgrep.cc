#include "backend/search/ripgrep.h"

#include <array>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backend/base/errors.h"
#include "backend/base/paths.h"
#include "backend/base/text_fields.h"

namespace glovebox::search {
namespace {

using Mode = v1::GrepRequest;

constexpr size_t kMaxLineBytes = 1000;
// Keeps a response, in which a byte may grow fourfold as text and raw twin, under 4 MiB.
constexpr size_t kMaxResultBytes = size_t{900} * 1024;
// Of the rows that an offset skips too.
constexpr size_t kMaxHeldBytes = size_t{16} << 20U;

constexpr std::array kVersionControl = {".git", ".hg", ".svn"};
constexpr std::array kNoise = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache",
                               ".tox",        ".venv",       "venv",          "node_modules",
                               ".cache",      "dist",        "build"};

// As a regular expression in ASCII that matches the same bytes.
std::string AsExpression(absl::string_view pattern, bool literal) {
  std::string escaped;
  while (!pattern.empty()) {
    const size_t length = pattern[0] == '\0' ? 0 : DecodeUtf8(pattern).length;
    if (length == 0) {
      const auto byte = static_cast<unsigned char>(pattern[0]);
      absl::StrAppend(&escaped, "(?-u:\\x", absl::Hex(byte, absl::kZeroPad2), ")");
    }
    if (literal && absl::StrContains(R"(\.+*?()|[]{}^$)", pattern[0])) escaped += '\\';
    if (literal && pattern[0] == '\n') escaped += "\\r?";
    absl::StrAppend(&escaped, pattern.substr(0, length));
    pattern.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

void AddType(const std::string& given, std::vector<std::string>& arguments) {
  static const auto* const kAliases = new std::map<std::string, std::string>{
      {"bash", "sh"}, {"c#", "csharp"}, {"c++", "cpp"},      {"golang", "go"}, {"javascript", "js"},
      {"jsx", "js"},  {"python", "py"}, {"rb", "ruby"},      {"rs", "rust"},   {"shell", "sh"},
      {"tsx", "ts"},  {"yml", "yaml"},  {"typescript", "ts"}};
  const std::string name = absl::AsciiStrToLower(given);
  arguments.insert(arguments.end(),
                   {"--type-add=py:*.pyi", "--type-add=js:*.{mjs,cjs}", "--type-add=ts:*.{mts,cts}",
                    "--type=" + (kAliases->contains(name) ? kAliases->at(name) : name)});
}

void SetLine(absl::string_view text, v1::GrepMatch& match) {
  match.set_clipped(text.size() > kMaxLineBytes);
  SetResponsePair(std::string(ClipUtf8(text, kMaxLineBytes)), match.mutable_text(),
                  match.mutable_raw_text());
}

uint64_t ConsumeNumber(absl::string_view& text) {
  const absl::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  uint64_t number = 0;
  return absl::SimpleAtoi(digits, &number) ? number : 0;
}

absl::Status Explain(absl::string_view errors) {
  if (absl::StrContains(errors, "unrecognized file type")) {
    return Error(Reason::kBadPattern, Printable(absl::StripAsciiWhitespace(errors.substr(0, 200))),
                 "; give one such as py, js, ts, go, rust, c, cpp, java, ruby or md, or a glob");
  }
  if (absl::StrContains(errors, "--multiline"))
    return Error(Reason::kBadPattern, "the pattern has a line break; set multiline");
  std::string message = Printable(absl::StrReplaceAll(errors.substr(0, 600), {{"\n", " "}}));
  absl::RemoveExtraAsciiWhitespace(&message);
  return Error(Reason::kBadPattern, message,
               absl::StrContains(errors, "regex parse") ? "; correct it, or search literally" : "");
}

}  // namespace

absl::StatusOr<Search> Search::For(const v1::GrepRequest& request, std::string shown) {
  Search search(request.mode(), std::move(shown), request.offset(), request.limit());
  const std::string& pattern = TextOrRaw(request.pattern(), request.raw_pattern());
  std::vector<std::string>& arguments = search.arguments_;
  arguments = {"--text",          "--crlf",
               "--with-filename", request.ignore_case() ? "--ignore-case" : "--case-sensitive",
               "--regexp",        AsExpression(pattern, request.literal())};
  if (request.multiline() || (request.literal() && absl::StrContains(pattern, '\n')))
    arguments.insert(arguments.end(), {"--multiline", "--multiline-dotall"});
  if (absl::StrContains(request.type(), '\0'))
    return Error(Reason::kBadPattern, "the type has a NUL byte; remove it");
  if (!request.type().empty()) AddType(request.type(), arguments);
  if (request.mode() == Mode::MODE_FILES) {
    arguments.emplace_back("--files-with-matches");
  } else if (request.mode() == Mode::MODE_COUNT) {
    arguments.emplace_back("--count");
  } else {
    arguments.insert(arguments.end(),
                     {"--line-number", "--column", "--no-heading", "--no-context-separator",
                      absl::StrCat("--before-context=", request.before()),
                      absl::StrCat("--after-context=", request.after()),
                      absl::StrCat("--max-count=", search.offset_ + search.limit_ + 1),
                      absl::StrCat("--max-columns=", kMaxLineBytes + 2), "--max-columns-preview"});
  }
  GB_RETURN_IF_ERROR(search.AddFilters(request.glob(), request.all_folders()));
  return search;
}

absl::StatusOr<Search> Search::For(const v1::GlobRequest& request, std::string shown) {
  Search search(Mode::MODE_FILES, std::move(shown), request.offset(), request.limit());
  search.arguments_ = {"--files"};
  GB_RETURN_IF_ERROR(search.AddFilters(TextOrRaw(request.pattern(), request.raw_pattern()),
                                       request.all_folders()));
  return search;
}

absl::Status Search::AddFilters(absl::string_view glob, bool all_folders) {
  if (absl::StrContains(glob, '\0') || !IsUtf8(glob)) {
    return Error(Reason::kBadPattern, "the glob ", Quoted(glob),
                 " has a NUL or bytes that are not UTF-8; match them with *");
  }
  arguments_.insert(arguments_.end(),
                    {"--no-config", "--no-ignore", "--hidden", "--no-messages", "--null"});
  if (!glob.empty()) arguments_.push_back(absl::StrCat("--glob=", absl::StripPrefix(glob, "./")));
  // After the caller's glob, because the last one to match decides.
  for (const char* name : kVersionControl) arguments_.push_back(absl::StrCat("--glob=!", name));
  for (const char* name : kNoise) {
    const bool asked_for = absl::StrContains(absl::StrCat("/", glob), absl::StrCat("/", name, "/"));
    if (!all_folders && !asked_for) arguments_.push_back(absl::StrCat("--glob=!", name, "/"));
  }
  return absl::OkStatus();
}

absl::Status Search::Feed(absl::string_view output) {
  absl::StrAppend(&pending_, output);
  absl::string_view rest = pending_;
  while (ParseRow(rest)) {
  }
  pending_.erase(0, pending_.size() - rest.size());
  if (pending_.size() <= kMaxHeldBytes) return absl::OkStatus();
  return Error(Reason::kTooLarge, "a line is too long to search; narrow it with a path or glob");
}

// PATH NUL, and then nothing, or COUNT LF, or LINE ":" COLUMN ":" TEXT LF, or LINE "-" TEXT LF.
bool Search::ParseRow(absl::string_view& rest) {
  const size_t path_end = rest.find('\0');
  const size_t end = mode_ == Mode::MODE_FILES ? path_end : rest.find('\n', path_end);
  if (end == absl::string_view::npos) return false;
  absl::string_view fields = rest.substr(0, end).substr(std::min(path_end + 1, end));
  const uint64_t number = ConsumeNumber(fields);
  Row row;
  if (absl::ConsumePrefix(&fields, ":")) row.column = ConsumeNumber(fields);
  row.text = std::string(absl::StripSuffix(fields.substr(std::min<size_t>(1, fields.size())), "\r")
                             .substr(0, kMaxLineBytes + 1));
  Keep(rest.substr(0, path_end), number, std::move(row));
  rest.remove_prefix(end + 1);
  return true;
}

void Search::Keep(absl::string_view printed_path, uint64_t number, Row row) {
  Key key(shown_, number);
  if (absl::ConsumePrefix(&printed_path, "./"))
    key.first = JoinPath(shown_ == "." ? "" : shown_, printed_path);
  if (key.first.starts_with("//")) key.first.erase(0, 1);
  if (first_dropped_ && key >= *first_dropped_) return;
  const size_t size = key.first.size() + row.text.size();
  if (rows_.emplace(std::move(key), std::move(row)).second) bytes_ += size;
  while (rows_.size() > offset_ + limit_ || bytes_ > kMaxHeldBytes) {
    const auto last = rows_.extract(std::prev(rows_.end()));
    bytes_ -= last.key().first.size() + last.mapped().text.size();
    first_dropped_ = last.key();
  }
}

template <typename Response, typename Add>
absl::Status Search::Fill(int status, absl::string_view errors, Response& response, Add add) const {
  if (status > 2) {
    return Error(Reason::kTooLarge, "the search ended with status ", status,
                 ", probably out of memory on a huge line; narrow it with a path or glob");
  }
  // With --no-messages, all that ripgrep still reports is a fault in a pattern.
  if (status == 2 && !errors.empty()) return Explain(errors);
  if (first_dropped_ && rows_.size() <= offset_)
    return Error(Reason::kTooLarge, "too much comes before that offset; narrow the search");
  response.set_incomplete(status == 2);
  response.set_truncated(first_dropped_.has_value());
  size_t index = 0;
  size_t bytes = 0;
  for (const auto& [key, row] : rows_) {
    if (index++ < offset_) continue;
    if ((bytes += key.first.size() + row.text.size()) > kMaxResultBytes) {
      response.set_truncated(true);
      break;
    }
    add(key, row);
  }
  return absl::OkStatus();
}

absl::Status Search::Finish(int status, absl::string_view errors,
                            v1::GrepResponse& response) const {
  return Fill(status, errors, response, [&](const Key& key, const Row& row) {
    v1::GrepMatch& match = *response.add_matches();
    SetResponsePath(key.first, match);
    if (mode_ == Mode::MODE_COUNT) match.set_count(key.second);
    if (mode_ == Mode::MODE_COUNT || mode_ == Mode::MODE_FILES) return;
    match.set_line(key.second);
    match.set_column(row.column);
    match.set_context(row.column == 0);
    SetLine(row.text, match);
  });
}

absl::Status Search::Finish(int status, absl::string_view errors,
                            v1::GlobResponse& response) const {
  return Fill(status, errors, response, [&](const Key& key, const Row& /*row*/) {
    SetResponsePath(key.first, *response.add_files());
  });
}

}  // namespace glovebox::search
