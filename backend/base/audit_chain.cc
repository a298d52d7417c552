#include "backend/base/audit_chain.h"

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "backend/base/digest.h"
#include "backend/base/errors.h"

namespace glovebox {
namespace {

constexpr absl::string_view kStart = R"({"version":1,"seq":)";
constexpr absl::string_view kHashKey = R"(,"hash":")";
constexpr absl::string_view kEnd = "\"}";
constexpr size_t kSealBytes = kHashKey.size() + 64 + kEnd.size();

std::string Opening(const AuditHead& head) {
  return absl::StrCat(kStart, head.records + 1, R"(,"prev":")", head.digest, "\",");
}

absl::Status Broken(absl::string_view why) { return Error(Reason::kAuditBroken, why); }

}  // namespace

std::string SealAuditRecord(absl::string_view members, AuditHead& head) {
  std::string line = absl::StrCat(Opening(head), members);
  head = {head.records + 1, Sha256Hex(line)};
  absl::StrAppend(&line, kHashKey, head.digest, kEnd, "\n");
  return line;
}

absl::StatusOr<AuditHead> ClaimedAuditHead(absl::string_view line) {
  if (absl::StartsWith(line, R"({"version":)") && !absl::StartsWith(line, R"({"version":1,)")) {
    return Broken("it is not of version 1; a later one needs a newer Glovebox");
  }
  AuditHead head;
  absl::string_view seal = line.substr(line.size() - std::min(line.size(), kSealBytes));
  if (!absl::ConsumePrefix(&line, kStart) ||
      !absl::SimpleAtoi(line.substr(0, line.find(',')), &head.records) ||
      !absl::ConsumePrefix(&seal, kHashKey) || !absl::ConsumeSuffix(&seal, kEnd) ||
      !IsHex(seal, 64)) {
    return Broken("it is not a whole audit record; it was cut, reformatted or added");
  }
  head.digest = std::string(seal);
  return head;
}

absl::Status CheckAuditRecord(absl::string_view line, AuditHead& head) {
  GB_ASSIGN_OR_RETURN(AuditHead claimed, ClaimedAuditHead(line));
  if (Sha256Hex(line.substr(0, line.size() - kSealBytes)) != claimed.digest) {
    return Broken("it does not match its digest, so it was edited");
  }
  if (claimed.records != head.records + 1) {
    return Broken(absl::StrCat("it is record ", claimed.records, " where ", head.records + 1,
                               " belongs, so records were removed, repeated or reordered"));
  }
  if (!absl::StartsWith(line, Opening(head))) {
    return Broken("it does not follow the record before it, so one of the two was replaced");
  }
  head = std::move(claimed);
  return absl::OkStatus();
}

absl::Status AuditLines::Add(absl::string_view bytes) {
  while (!bytes.empty()) {
    const absl::string_view piece = bytes.substr(0, bytes.find('\n'));
    if (line_.size() + piece.size() > kMaxAuditLineBytes) {
      return Broken(absl::StrCat("line ", number_ + 1, " is longer than any audit record"));
    }
    absl::StrAppend(&line_, piece);
    if (piece.size() == bytes.size()) break;
    bytes.remove_prefix(piece.size() + 1);
    GB_RETURN_IF_ERROR(EndLine());
  }
  return absl::OkStatus();
}

absl::Status AuditLines::EndLine() {
  const std::string whole = std::exchange(line_, "");
  absl::string_view line = whole;
  if (++number_ == 1) {
    if (absl::StartsWith(line, "\xFF\xFE") || absl::StartsWith(line, "\xFE\xFF")) {
      return Broken("the file is UTF-16; save it as UTF-8");
    }
    absl::ConsumePrefix(&line, "\xEF\xBB\xBF");
  }
  line = absl::StripAsciiWhitespace(line);
  return line.empty() ? absl::OkStatus() : visit_(line, number_);
}

}  // namespace glovebox
