gb_library(gb_client
  SOURCES lib/client.cc lib/connection.cc lib/lease_keeper.cc lib/provisioning.cc lib/tools.cc
  DEPS gb_base gb_services)
gb_library(gb_mcp SOURCES mcp/patch_file.cc mcp/server.cc DEPS gb_client nlohmann_json::nlohmann_json)
gb_library(gb_timeline SOURCES source/timeline.cc
  DEPS gb_base absl::str_format nlohmann_json::nlohmann_json)
gb_library(gb_source
  SOURCES source/artifacts.cc source/audit.cc source/branch.cc source/checkout.cc source/copy_in.cc
          source/image_archive.cc source/local_source.cc source/verify.cc
  DEPS gb_client gb_repo gb_timeline)

gb_library(gb_squid
  SOURCES proxy/policy.cc proxy/sockets.cc proxy/squid.cc proxy/squid_format.cc proxy/tls_uplink.cc
  DEPS gb_base gb_messages OpenSSL::SSL)
gb_library(gb_proxy SOURCES proxy/tunnel.cc DEPS gb_client gb_squid)
gb_library(gb_provision
  SOURCES provision/provision.cc provision/recipe.cc provision/snapshot_files.cc
          provision/snapshot_key.cc
  DEPS gb_proxy gb_source gb_toml)

gb_library(gb_worker
  SOURCES worker/boot_disk.cc worker/image_disks.cc worker/keys.cc worker/local.cc worker/qemu.cc
          worker/vm_folder.cc
  DEPS gb_source)

gb_library(gb_escape_filter SOURCES cli/escape_filter.cc DEPS gb_base)
add_executable(glovebox cli/agent_commands.cc cli/artifact_commands.cc cli/audit_commands.cc
  cli/daemon_commands.cc cli/file_commands.cc cli/flags.cc cli/image_commands.cc cli/interrupts.cc
  cli/invocation.cc cli/job_commands.cc cli/main.cc cli/patch_commands.cc cli/process_commands.cc
  cli/provision_commands.cc cli/session_commands.cc cli/shell_command.cc cli/terminal.cc
  cli/worker_commands.cc cli/workspace_commands.cc)
target_link_libraries(glovebox PRIVATE gb_escape_filter gb_mcp gb_provision gb_worker
  absl::str_format CLI11::CLI11)
set_property(SOURCE cli/agent_commands.cc cli/main.cc
  PROPERTY COMPILE_DEFINITIONS GLOVEBOX_VERSION="${PROJECT_VERSION}")
