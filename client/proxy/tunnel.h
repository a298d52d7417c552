#pragma once

#include <functional>
#include <future>
#include <memory>

#include "client/lib/client.h"
#include "client/proxy/policy.h"

namespace glovebox::proxy {

// While it lives, a session's `proxied` commands can reach what a policy allows, through a Squid on
// this machine. The worker is not trusted: the policy holds whatever it sends.
class Tunnel {
 public:
  // Called from another thread, once for each host and reason.
  using OnDenial = std::function<void(const std::string& text)>;

  // `client` must outlive the result.
  static absl::StatusOr<std::unique_ptr<Tunnel>> Open(client::Client& client,
                                                      const std::string& session_id,
                                                      const Policy& policy, OnDenial on_denial);
  ~Tunnel();

  // Returns once every request is in the audit. An error says why the tunnel ended early.
  absl::Status Close();

 private:
  class Relay;
  Tunnel();

  std::unique_ptr<Relay> relay_;
  std::shared_future<absl::Status> result_;
};

}  // namespace glovebox::proxy
