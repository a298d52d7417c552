#include "backend/repo/sha1.h"

#include <openssl/evp.h>

#include <cstdlib>

#include "absl/strings/str_cat.h"

namespace glovebox::repo {

Sha1::Sha1() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(static_cast<EVP_MD_CTX*>(context_.get()), EVP_sha1(), nullptr) != 1)
    std::abort();
}

Sha1 Sha1::ForBlob(uint64_t size) {
  Sha1 hash;
  hash.Add(absl::StrCat("blob ", size) + '\0');
  return hash;
}

void Sha1::Add(absl::string_view bytes) {
  EVP_DigestUpdate(static_cast<EVP_MD_CTX*>(context_.get()), bytes.data(), bytes.size());
}

git_oid Sha1::Finish() {
  git_oid id{};
  EVP_DigestFinal_ex(static_cast<EVP_MD_CTX*>(context_.get()), id.id, nullptr);
  return id;
}

}  // namespace glovebox::repo
