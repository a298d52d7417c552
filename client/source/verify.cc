#include "client/source/verify.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "backend/base/escape.h"
#include "backend/base/subprocess.h"
#include "backend/base/temp_folder.h"
#include "backend/repo/bundle.h"
#include "backend/repo/tree.h"

namespace glovebox::client {
namespace {

// Runs git in `folder`, with no configuration but that folder's. A failure has `reason`.
absl::StatusOr<std::string> Git(const Fd& folder, std::vector<std::string> arguments,
                                absl::string_view input = "", Reason reason = Reason::kInternal) {
  arguments.insert(arguments.begin(), "git");
  const std::vector<std::string> env = {"PATH=/usr/bin:/bin", "LC_ALL=C", "GIT_CONFIG_NOSYSTEM=1",
                                        "GIT_CONFIG_GLOBAL=/dev/null", "GIT_ATTR_NOSYSTEM=1"};
  GB_ASSIGN_OR_RETURN(const ProcessResult result,
                      RunProcess({arguments, env, folder.get()}, input));
  if (result.status == 0) return std::string(absl::StripAsciiWhitespace(result.out));
  const std::string said =
      absl::StrReplaceAll(absl::StripAsciiWhitespace(result.err).substr(0, 1000), {{"\n", "; "}});
  return Error(reason, "git ", arguments[1], ": ", Printable(said));
}

absl::StatusOr<Fd> FreshCheckout(const std::string& path, const repo::Repository& source,
                                 const std::string& commit) {
  GB_ASSIGN_OR_RETURN(Fd folder, Open(path, O_RDONLY | O_DIRECTORY));
  GB_RETURN_IF_ERROR(Git(folder, {"init", "--quiet", "--template="}).status());
  GB_RETURN_IF_ERROR(
      CreateFile(path + "/.git/objects/info/alternates", source.ObjectsFolder() + "\n"));
  // This outranks the commit's own attributes, so files are checked out and patched as raw bytes.
  GB_RETURN_IF_ERROR(MakeFolder(path + "/.git/info", 0700));
  GB_RETURN_IF_ERROR(CreateFile(path + "/.git/info/attributes",
                                "* -text -crlf -eol -ident -filter -working-tree-encoding\n"));
  GB_RETURN_IF_ERROR(Git(folder, {"read-tree", "--reset", "-u", commit}).status());
  return folder;
}

}  // namespace

absl::StatusOr<std::string> VerifyPatch(const Checkout& checkout, absl::string_view patch,
                                        const std::string& expected_tree) {
  if (!expected_tree.empty()) GB_RETURN_IF_ERROR(repo::ParseOid(expected_tree).status());
  GB_ASSIGN_OR_RETURN(const repo::Repository source, repo::Repository::Discover(checkout.folder));
  GB_ASSIGN_OR_RETURN(const git_oid commit,
                      source.ResolveCommit(checkout.revision.empty() ? "HEAD" : checkout.revision));
  GB_ASSIGN_OR_RETURN(const git_oid tree, source.TreeOf(commit));
  // Git itself would check out a tree of any size.
  GB_RETURN_IF_ERROR(ListTree(source, tree, {2'000'000, uint64_t{64} << 30U}).status());
  GB_ASSIGN_OR_RETURN(const TempFolder scratch, TempFolder::Create());
  GB_ASSIGN_OR_RETURN(const Fd folder, FreshCheckout(scratch.path(), source, repo::Hex(commit)));

  // Behind a byte order mark, git would skip the first header and misread that file's change.
  absl::ConsumePrefix(&patch, "\xEF\xBB\xBF");
  if (!absl::StripAsciiWhitespace(patch).empty()) {
    absl::Status applied = Git(folder, {"apply", "--whitespace=nowarn", "--check", "--index"},
                               patch, Reason::kPatchRejected)
                               .status();
    if (applied.ok()) {
      applied =
          Git(folder, {"apply", "--whitespace=nowarn", "--cached"}, patch, Reason::kPatchRejected)
              .status();
    }
    if (!applied.ok()) {
      const bool converted = absl::EndsWith(patch.substr(0, patch.find('\n')), "\r") ||
                             absl::StartsWith(patch, "\xFF\xFE");
      return Error(
          Reason::kPatchRejected, "the patch does not apply to ", repo::Hex(commit), " (",
          applied.message(), "); ",
          converted ? "its line endings or encoding were converted, so save it again as raw bytes"
                    : "name the commit that it was made from with --rev");
    }
  }
  GB_ASSIGN_OR_RETURN(std::string result, Git(folder, {"write-tree"}));
  if (expected_tree.empty() || result == expected_tree) return result;
  return Error(Reason::kPatchRejected, "the patch applies, but gives the tree ", result, ", not ",
               expected_tree, "; it was altered or made from another commit, so take it again");
}

absl::StatusOr<v1::CollectArtifactsResponse> SaveArtifacts(
    Client& client, const v1::CollectArtifactsRequest& request, const std::string& path) {
  // Only to refuse early. CreateFile is what never replaces a file.
  if (struct stat info{}; lstat(path.c_str(), &info) == 0) {
    return Error(Reason::kAlreadyExists, Quoted(path),
                 " exists; choose another name, or remove it");
  }
  GB_ASSIGN_OR_RETURN(v1::CollectArtifactsResponse bundle, client.CollectArtifacts(request));
  GB_RETURN_IF_ERROR(repo::VerifyBundle(bundle));
  GB_RETURN_IF_ERROR(CreateFile(path, bundle.zip()));
  bundle.clear_zip();
  return bundle;
}

}  // namespace glovebox::client
