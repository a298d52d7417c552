#include "backend/toolbox/store.h"

#include "absl/cleanup/cleanup.h"
#include "backend/base/digest.h"
#include "backend/base/text_fields.h"
#include "backend/repo/admission.h"
#include "backend/repo/diff.h"
#include "backend/repo/fingerprint.h"
#include "backend/repo/materialise.h"
#include "backend/repo/snapshot.h"

namespace glovebox::toolbox {
namespace {

// Ignored paths are the many and the expected, so they are the ones to go unlisted.
void ListLeftOut(const repo::Scan& scan, v1::GetDiffResponse& response) {
  constexpr int kMaxListed = 1000;
  size_t bytes = 0;
  for (const bool ignored : {false, true}) {
    for (const auto& [path, reason] : scan.left_out) {
      if ((reason == v1::LeftOut::REASON_IGNORED) != ignored) continue;
      bytes += path.size();
      if (response.left_out_size() == kMaxListed || bytes > kChunkBytes) break;
      v1::LeftOut& item = *response.add_left_out();
      SetResponsePath(path, item);
      item.set_reason(reason);
    }
  }
  response.set_left_out_unlisted(scan.left_out.size() - response.left_out().size());
}

}  // namespace

absl::Status Store::Open() {
  if (repository_) return absl::OkStatus();
  GB_ASSIGN_OR_RETURN(repository_, repo::Repository::OpenBare(folder_));
  return repository_->WriteToMemory();
}

absl::Status Store::AppendPack(absl::string_view bytes) {
  GB_RETURN_IF_ERROR(Open());
  if (!receiver_) {
    GB_ASSIGN_OR_RETURN(receiver_, repo::PackReceiver::Start(*repository_));
  }
  return receiver_->Append(bytes);
}

absl::StatusOr<wire::Bound> Store::Bind(const wire::Bind& request) {
  if (!receiver_) return Error(Reason::kSourceCorrupt, "no pack has arrived; upload the source");
  GB_ASSIGN_OR_RETURN(const git_oid commit, repo::ParseOid(request.commit()));
  GB_ASSIGN_OR_RETURN(baseline_,
                      receiver_->Finish(commit, {request.max_entries(), request.max_bytes()}));
  receiver_.reset();
  GB_RETURN_IF_ERROR(CheckAdmissible(*repository_, *baseline_));
  const auto& excludes = request.fingerprint_excludes();
  GB_ASSIGN_OR_RETURN(
      const repo::Fingerprint fingerprint,
      ComputeFingerprint(*repository_, *baseline_, {excludes.begin(), excludes.end()}));
  GB_RETURN_IF_ERROR(Materialise(*repository_, *baseline_, workspace_, cache_));
  wire::Bound bound;
  bound.set_tree(repo::Hex(baseline_->folders.at("")));
  bound.set_fingerprint(fingerprint.value);
  bound.set_file_count(baseline_->entries.size());
  return bound;
}

absl::StatusOr<v1::GetDiffResponse> Store::Diff(const wire::Diff& request) {
  GB_RETURN_IF_ERROR(Open());
  GB_ASSIGN_OR_RETURN(const git_oid from, repo::ParseOid(request.baseline_tree()));
  if (!baseline_) {
    GB_ASSIGN_OR_RETURN(baseline_, ListTree(*repository_, from, {request.max_entries()}));
  }
  repo::IgnoreRules excludes;
  for (const std::string& pattern : request.request().excludes()) {
    // "./a" is how shells complete a path; as a rule it would match nothing.
    excludes.Add(pattern.starts_with("./") ? pattern.substr(1) : pattern);
  }
  // Room for the baseline and as much again.
  const uint64_t max_entries = 2 * request.max_entries();
  GB_ASSIGN_OR_RETURN(const repo::Scan scan,
                      ScanWorkspace(workspace_, *baseline_, excludes, max_entries, cache_));

  const absl::Cleanup forget = [&] { repository_->ForgetWritten(); };
  GB_ASSIGN_OR_RETURN(const git_oid to, WriteSnapshot(*repository_, workspace_, *baseline_, scan));
  GB_ASSIGN_OR_RETURN(repo::Patch patch,
                      DiffTrees(*repository_, from, to, request.request().max_bytes()));
  v1::GetDiffResponse response;
  response.set_sha256(Sha256Hex(patch.bytes));
  response.set_size(patch.bytes.size());
  response.set_patch(std::move(patch.bytes));
  response.set_changed_files(patch.changed_files);
  response.set_result_tree(repo::Hex(to));
  ListLeftOut(scan, response);
  return response;
}

}  // namespace glovebox::toolbox
