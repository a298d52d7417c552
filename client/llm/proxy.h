#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "backend/base/fd.h"
#include "client/llm/config.h"
#include "client/llm/ledger.h"
#include "glovebox/v1/provisioning.pb.h"

struct MHD_Daemon;

namespace glovebox::llm {

// One job's HTTP proxy to its providers. It holds their keys, and serves only requests that have
// its token, which thus dies with it. Thread-safe.
class Proxy {
 public:
  // `on_record` is called from the proxy's threads, once for each request. `before` is what the job
  // has spent through earlier proxies. With no `listener`, only Connect leads to it.
  static absl::StatusOr<std::unique_ptr<Proxy>> Start(
      Config config, std::function<void(const v1::LlmRecord&)> on_record, Spent before = {},
      Fd listener = {});
  ~Proxy() { Stop(); }

  const std::string& token() const { return token_; }
  Spent spent() const { return ledger_.spent(); }
  // Not after Stop.
  absl::StatusOr<Fd> Connect();
  // Abandons the calls under way, and returns once they are charged and recorded.
  void Stop();

 private:
  class Request;
  Proxy(Config config, std::function<void(const v1::LlmRecord&)> on_record, Spent before);

  const Config config_;
  const std::function<void(const v1::LlmRecord&)> on_record_;
  const std::string token_;
  Ledger ledger_;
  std::atomic<bool> stopping_ = false;
  MHD_Daemon* server_ = nullptr;
};

}  // namespace glovebox::llm
