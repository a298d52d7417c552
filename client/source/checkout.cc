#include "client/source/checkout.h"

#include <nlohmann/json.hpp>

#include "backend/base/escape.h"
#include "backend/repo/admission.h"
#include "backend/repo/pack.h"

namespace glovebox::client {

absl::StatusOr<v1::CreateSessionResponse> CreateFromRepository(Client& client,
                                                               const Checkout& checkout,
                                                               v1::CreateSessionRequest request) {
  GB_ASSIGN_OR_RETURN(const repo::Repository repository,
                      repo::Repository::Discover(checkout.folder));
  GB_ASSIGN_OR_RETURN(const git_oid head, repository.ResolveCommit("HEAD"));
  if (!checkout.revision.empty()) {
    GB_ASSIGN_OR_RETURN(const git_oid wanted, repository.ResolveCommit(checkout.revision));
    if (git_oid_equal(&wanted, &head) == 0) {
      return Error(Reason::kCommitMismatch, "the checkout's HEAD is ", repo::Hex(head), ", not ",
                   repo::Hex(wanted), "; check that commit out, or ask for HEAD");
    }
  }
  GB_ASSIGN_OR_RETURN(const git_oid tree, repository.TreeOf(head));
  // The worker checks all this again, and has its own limits. Here it only saves an upload.
  GB_ASSIGN_OR_RETURN(const repo::Listing listing,
                      ListTree(repository, tree, {.max_entries = 2'000'000}));
  GB_RETURN_IF_ERROR(CheckAdmissible(repository, listing));
  GB_ASSIGN_OR_RETURN(const v1::UploadSourceResponse upload,
                      client.UploadSource([&](const ByteSink& sink) {
                        return WritePack(repository, head, listing, sink);
                      }));

  request.set_source_id(upload.source_id());
  request.set_commit(repo::Hex(head));
  GB_ASSIGN_OR_RETURN(v1::CreateSessionResponse session, client.CreateSession(request));
  if (session.commit() == request.commit() && session.baseline_tree() == repo::Hex(tree))
    return session;
  client.CloseSession(session.session_id()).IgnoreError();
  return Error(Reason::kBadReply, "the worker reports another commit or tree; do not use it again");
}

absl::Status ApplyManifest(absl::string_view json, v1::CreateSessionRequest& request) {
  try {
    const nlohmann::json repo = nlohmann::json::parse(json.begin(), json.end()).at("repo");
    request.mutable_manifest()->set_commit(repo.at("commit").get<std::string>());
    request.mutable_manifest()->set_source_fingerprint(
        repo.at("source_fingerprint").get<std::string>());
    const nlohmann::json selection = repo.value("source_selection", nlohmann::json());
    if (selection.contains("exclude_subtrees")) {
      for (const auto& path : selection.at("exclude_subtrees")) {
        request.add_fingerprint_excludes(path.get<std::string>());
      }
    }
  } catch (const nlohmann::json::exception& error) {
    const absl::string_view what = error.what();
    return Error(Reason::kBadRequest,
                 "the manifest must be UTF-8 JSON with the strings repo.commit and ",
                 "repo.source_fingerprint:", Printable(what.substr(what.find(']') + 1, 300)));
  }
  return absl::OkStatus();
}

}  // namespace glovebox::client
