#include "server/daemon/config.h"

#include <toml++/toml.h>

#include <cmath>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "backend/base/errors.h"
#include "backend/base/escape.h"
#include "backend/base/units.h"
#include "backend/docker/images.h"
#include "server/job/sources.h"

namespace glovebox::server {
namespace {

// Reads one table. The first fault is kept in `status`, and later reads go on harmlessly.
class Table {
 public:
  Table(const toml::table* table, std::string prefix, const std::string& file, absl::Status& status)
      : table_(table), prefix_(std::move(prefix)), file_(file), status_(status) {}

  // A key that nothing has read is a mistake, and may be a protection that is not in force. It is
  // reported first, since a misspelt key also makes the right one seem missing.
  void RefuseOtherKeys() {
    if (table_ == nullptr) return;
    for (const auto& [key, value] : *table_) {
      if (known_.contains(std::string(key.str()))) continue;
      status_ = absl::OkStatus();
      return Fault(std::string(key.str()),
                   "is not a known key; those here are " + absl::StrJoin(known_, ", "));
    }
  }

  void Fault(const std::string& key, absl::string_view what) {
    const toml::node* node = table_ != nullptr && table_->contains(key) ? table_->get(key) : table_;
    const auto line = node != nullptr ? std::max<uint32_t>(node->source().begin.line, 1) : 1;
    status_.Update(Error(Reason::kBadConfig, Printable(file_), ":", line, ": `", prefix_,
                         Printable(key), "` ", what));
  }

  const toml::node* Find(const std::string& key) {
    known_.insert(key);
    return table_ != nullptr ? table_->get(key) : nullptr;
  }

  Table Section(const std::string& key) {
    const toml::node* node = Find(key);
    if (node != nullptr && !node->is_table())
      Fault(key, "must be a table, as in [" + prefix_ + key + "]");
    return {node != nullptr ? node->as_table() : nullptr, prefix_ + key + ".", file_, status_};
  }

  template <typename T>
  void Read(const std::string& key, T& value, absl::string_view expected) {
    const toml::node* node = Find(key);
    if (node == nullptr) return;
    if (!node->is<T>()) return Fault(key, absl::StrCat("must be ", expected));
    value = node->ref<T>();
  }

  void ReadChoice(const std::string& key, std::string& value,
                  const std::set<std::string>& choices) {
    const std::string expected = "one of \"" + absl::StrJoin(choices, "\", \"") + "\"";
    Read(key, value, expected);
    if (!choices.contains(value)) Fault(key, "must be " + expected);
  }

  void ReadPath(const std::string& key, std::string& value) {
    Read(key, value, "a path in quotes");
    if (!value.starts_with('/') || absl::StrContains(value, '\0'))
      Fault(key, "must be set to an absolute path");
  }

  void ReadSocket(const std::string& key, std::string& path) {
    Read(key, path, "an address in quotes");
    path = std::string(absl::StripPrefix(absl::StripPrefix(path, "unix://"), "unix:"));
    if (!path.starts_with('/') || path.size() > 107 || absl::StrContains(path, '\0')) {
      Fault(key,
            "must be a Unix socket of at most 107 bytes, as in \"unix:///run/glovebox/grpc.sock\"");
    }
  }

  std::vector<std::string> ReadList(const std::string& key) {
    std::vector<std::string> items;
    const toml::node* node = Find(key);
    if (node == nullptr) return items;
    const toml::array* array = node->as_array();
    if (array == nullptr || !(array->empty() || array->is_homogeneous<std::string>())) {
      Fault(key, R"(must be a list of strings, as in ["a", "b"])");
      return items;
    }
    for (const toml::node& item : *array) items.push_back(item.ref<std::string>());
    return items;
  }

  // In the unit's smallest step. A bare number is bytes, seconds, CPUs or a count.
  std::optional<int64_t> ReadAmount(const std::string& key, Unit unit) {
    const toml::node* node = Find(key);
    if (node == nullptr) return std::nullopt;
    const bool thousandths = unit == Unit::kMilliseconds || unit == Unit::kMillicpus;
    if (node->is_integer() || (node->is_floating_point() && thousandths)) {
      const double value = node->value_or(0.0) * (thousandths ? 1000 : 1);
      if (value > 0 && value < 0x1p62) return std::llround(value);
    } else if (node->is_string() && unit == Unit::kBytes) {
      if (const auto bytes = ParseBytes(node->ref<std::string>()); bytes.ok()) return *bytes;
    } else if (node->is_string() && unit == Unit::kMilliseconds) {
      if (const auto time = ParseDuration(node->ref<std::string>()); time.ok())
        return absl::ToInt64Milliseconds(*time);
    }
    constexpr std::array kExpected = {R"(a size such as "512M")", R"(a duration such as "30s")",
                                      "a number of CPUs such as 1.5", "a whole number above 0"};
    Fault(key, absl::StrCat("must be ", kExpected.at(static_cast<size_t>(unit))));
    return std::nullopt;
  }

  void ReadDuration(const std::string& key, absl::Duration& value) {
    if (const auto millis = ReadAmount(key, Unit::kMilliseconds))
      value = absl::Milliseconds(*millis);
  }

 private:
  const toml::table* table_;
  const std::string prefix_;
  const std::string& file_;
  absl::Status& status_;
  std::set<std::string> known_;
};

Waivers ReadWaivers(Table& root) {
  std::set<Waiver> waivers;
  for (const std::string& name : root.ReadList("waivers")) {
    if (const std::optional<Waiver> waiver = WaiverNamed(name)) {
      waivers.insert(*waiver);
    } else {
      root.Fault("waivers", absl::StrCat("has ", Quoted(name), "; the waivers are ",
                                         absl::StrJoin(AllWaiverNames(), ", ")));
    }
  }
  return Waivers(std::move(waivers));
}

Limits ReadLimits(Table& root) {
  Table defaults = root.Section("limits");
  Table ceilings = root.Section("ceilings");
  Limits limits;
  for (const BoundSpec& spec : BoundSpecs()) {
    const auto read = [&](Table& table) {
      const std::optional<int64_t> value = table.ReadAmount(spec.name, spec.unit);
      if (value && (*value < spec.least || *value > spec.most)) {
        table.Fault(spec.name, absl::StrCat("must be from ", FormatBound(spec.bound, spec.least),
                                            " to ", FormatBound(spec.bound, spec.most)));
      }
      return value;
    };
    const std::optional<int64_t> value = read(defaults);
    const std::optional<int64_t> ceiling = spec.ceiling != 0 ? read(ceilings) : std::nullopt;
    if (value && ceiling && *value > *ceiling) {
      defaults.Fault(spec.name, absl::StrCat("is above ceilings.", spec.name, "; raise that too"));
    }
    // A ceiling set below the built-in default takes the default down with it.
    if (ceiling) limits.SetCeiling(spec.bound, *ceiling);
    limits.SetDefault(spec.bound,
                      value.value_or(std::min(spec.default_value, ceiling.value_or(INT64_MAX))));
  }
  defaults.RefuseOtherKeys();
  ceilings.RefuseOtherKeys();
  return limits;
}

void ReadImages(Table images, Policy& policy) {
  policy.images = images.ReadList("allow");
  for (const std::string& image : policy.images) {
    if (docker::IsPinned(image) || policy.waivers.Has(Waiver::kUnpinnedImage)) continue;
    images.Fault("allow",
                 absl::StrCat("has ", Quoted(image),
                              ", which is not pinned; write sha256:DIGEST or "
                              "NAME@sha256:DIGEST, or list the waiver \"unpinned-image\""));
  }
  images.Read("allow_add", policy.allow_image_add, "true or false");
  images.RefuseOtherKeys();
}

void ReadSources(Table sources, Policy& policy) {
  sources.Read("full_tree", policy.full_tree, "true or false");
  policy.checkout_roots = sources.ReadList("checkout_roots");
  for (std::string& root : policy.checkout_roots) {
    if (root.size() > 1 && root.ends_with('/')) root.pop_back();
    if (const std::string why = WhyNotACheckoutRoot(root); !why.empty())
      sources.Fault("checkout_roots", absl::StrCat("has ", Quoted(root), ", which ", why));
  }
  sources.RefuseOtherKeys();
}

void ReadEngine(Table engine, docker::Options& options) {
  engine.Read("address", options.engine_address, "an address in quotes");
  if (options.engine_address.empty()) {
    engine.Fault("address", R"(must be set, as in "unix:///run/user/1000/docker.sock")");
  }
  engine.ReadDuration("call_timeout", options.call_timeout);
  engine.ReadDuration("stop_grace", options.stop_grace);
  engine.Read("pool_size", options.pool_size, "a whole number");
  if (options.pool_size < 1 || options.pool_size > 64)
    engine.Fault("pool_size", "must be from 1 to 64");
  std::string ipc = "private";
  engine.ReadChoice("ipc", ipc, {"private", "none"});
  options.shared_memory = ipc == "private";
  engine.RefuseOtherKeys();
}

TcpConfig ReadTcp(Table tcp) {
  TcpConfig config;
  tcp.Read("address", config.address, "an address in quotes");
  if (!IsHostAndPort(config.address))
    tcp.Fault("address", R"(must be a host and port, as in "127.0.0.1:7443")");
  for (const auto& [key, path] : {std::pair{"certificate", &config.certificate},
                                  {"key", &config.key},
                                  {"client_ca", &config.client_ca}}) {
    if (tcp.Find(key) == nullptr)
      tcp.Fault(key, "must name a PEM file: TCP is served only with mutual TLS");
    tcp.ReadPath(key, *path);
  }
  tcp.RefuseOtherKeys();
  return config;
}

void ReadListen(Table listen, const std::string& state_dir, ListenConfig& config) {
  config.control_socket = state_dir + "/control/grpc.sock";
  config.agent_socket = state_dir + "/agent/grpc.sock";
  listen.ReadSocket("control", config.control_socket);
  listen.ReadSocket("agent", config.agent_socket);
  if (config.agent_socket == config.control_socket)
    listen.Fault("agent", "must differ from listen.control");
  listen.Read("agent_group", config.agent_group, "a group's name in quotes");
  if (listen.Find("tcp") != nullptr) config.tcp = ReadTcp(listen.Section("tcp"));
  listen.RefuseOtherKeys();
}

}  // namespace

absl::StatusOr<Config> ParseConfig(absl::string_view text, const std::string& file_name) {
  if (absl::StartsWith(text, "\xFF\xFE") || absl::StartsWith(text, "\xFE\xFF")) {
    return Error(Reason::kBadConfig, Printable(file_name),
                 ":1: the file is UTF-16; save it as UTF-8");
  }
  toml::table parsed;
  try {
    parsed = toml::parse(std::string_view(text.data(), text.size()));
  } catch (const toml::parse_error& error) {
    return Error(Reason::kBadConfig, Printable(file_name), ":", error.source().begin.line,
                 ": this is not valid TOML: ", Printable(error.what()));
  }
  absl::Status status;
  Table root(&parsed, "", file_name, status);
  int64_t version = 1;
  root.Read("version", version, "1");
  if (version != 1) root.Fault("version", "must be 1; a later one needs a newer Glovebox");
  GB_RETURN_IF_ERROR(status);

  Config config;
  root.ReadChoice("log_level", config.log_level, {"debug", "info", "warn", "error"});
  root.ReadPath("state_dir", config.docker.state_dir);
  if (root.Find("guest_dir") != nullptr) root.ReadPath("guest_dir", config.docker.guest_dir);
  config.docker.waivers = config.policy.waivers = ReadWaivers(root);
  config.docker.limits = config.policy.limits = ReadLimits(root);
  config.exit_after_job = !config.policy.shared();
  root.Read("exit_after_job", config.exit_after_job, "true or false");
  if (config.exit_after_job && config.policy.shared()) {
    root.Fault("exit_after_job", "cannot go with the waiver \"shared-worker\"; remove one");
  }
  ReadEngine(root.Section("engine"), config.docker);
  ReadListen(root.Section("listen"), config.docker.state_dir, config.listen);
  ReadImages(root.Section("images"), config.policy);
  ReadSources(root.Section("sources"), config.policy);
  root.RefuseOtherKeys();
  GB_RETURN_IF_ERROR(status);
  return config;
}

}  // namespace glovebox::server
