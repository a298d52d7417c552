#include "client/worker/nomad_api.h"

#include <curl/curl.h>

#include <memory>

#include "backend/base/errors.h"
#include "backend/base/escape.h"

namespace glovebox::worker {
namespace {

std::string Variable(const char* name, const char* fallback = "") {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : fallback;
}

size_t Keep(char* data, size_t /*one*/, size_t size, void* text) {
  constexpr size_t kMostBytes = size_t{64} << 20U;
  return static_cast<std::string*>(text)->append(data, size).size() <= kMostBytes ? size : 0;
}

}  // namespace

std::string NomadCluster() {
  return absl::StrCat("NOMAD_ADDR=", Variable("NOMAD_ADDR"),
                      " NOMAD_NAMESPACE=", Variable("NOMAD_NAMESPACE"),
                      " NOMAD_REGION=", Variable("NOMAD_REGION"));
}

std::string UrlEscaped(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped ? escaped.get() : "";
}

absl::StatusOr<std::string> CallNomad(const char* method, std::string target,
                                      const std::string& body) {
  [[maybe_unused]] static const CURLcode kOnce = curl_global_init(CURL_GLOBAL_DEFAULT);
  for (const auto& [key, name] :
       {std::pair{"namespace=", "NOMAD_NAMESPACE"}, {"region=", "NOMAD_REGION"}}) {
    if (const std::string value = Variable(name); !value.empty())
      absl::StrAppend(&target, target.find('?') == std::string::npos ? "?" : "&", key,
                      UrlEscaped(value));
  }
  std::string address = Variable("NOMAD_ADDR", "http://127.0.0.1:4646");
  if (address.ends_with('/')) address.pop_back();
  const std::string token = "X-Nomad-Token: " + Variable("NOMAD_TOKEN");
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, token.c_str()), curl_slist_free_all);
  const std::unique_ptr<CURL, void (*)(CURL*)> owned(curl_easy_init(), curl_easy_cleanup);
  CURL* easy = owned.get();
  std::string reply;
  curl_easy_setopt(easy, CURLOPT_URL, (address + target).c_str());
  curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy, CURLOPT_PROXY, "");
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, method);
  if (!body.empty()) curl_easy_setopt(easy, CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(easy, CURLOPT_TIMEOUT, 30L);
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, Keep);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &reply);
  for (const auto& [option, name] : {std::pair{CURLOPT_CAINFO, "NOMAD_CACERT"},
                                     {CURLOPT_SSLCERT, "NOMAD_CLIENT_CERT"},
                                     {CURLOPT_SSLKEY, "NOMAD_CLIENT_KEY"}}) {
    if (const std::string path = Variable(name); !path.empty())
      curl_easy_setopt(easy, option, path.c_str());
  }
  if (const CURLcode code = curl_easy_perform(easy); code != CURLE_OK) {
    return Error(Reason::kWorkerFailed, "Nomad does not answer at ", Quoted(address), " (",
                 curl_easy_strerror(code), "); start it, or correct NOMAD_ADDR");
  }
  long status = 0;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
  if (status == 200) return reply;
  if (status == 404) return absl::NotFoundError(Quoted(reply));
  return Error(Reason::kWorkerFailed, "Nomad answered ", status, ", ", Quoted(reply),
               status == 403 ? "; give NOMAD_TOKEN the capabilities in docs/fleet.md" : "");
}

}  // namespace glovebox::worker
