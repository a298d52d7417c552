gb_library(gb_text SOURCES text/processes.cc text/render.cc
  DEPS gb_base gb_messages absl::str_format)
gb_library(gb_audit SOURCES audit/archive.cc audit/event.cc audit/log.cc audit/tally.cc
  DEPS gb_base protobuf::libprotobuf nlohmann_json::nlohmann_json spdlog::spdlog)
gb_proto_library(gb_state_messages ROOT ${PROJECT_SOURCE_DIR} PROTOS server/state/state
  DEPS gb_messages)
gb_library(gb_state SOURCES state/file.cc state/folder.cc
  DEPS gb_sandbox gb_state_messages spdlog::spdlog)
gb_library(gb_watch SOURCES watch/log.cc watch/metrics.cc
  DEPS gb_audit gb_messages ${PROMETHEUS_PULL} ${PROMETHEUS_CORE})
gb_library(gb_job
  SOURCES job/admission.cc job/agent_line.cc job/agents.cc job/standby.cc
          job/call.cc job/catalogue.cc job/commands.cc job/creation.cc job/job.cc job/jobs.cc
          job/kept_runs.cc job/member.cc job/processes.cc job/requests.cc job/resume.cc
          job/sources.cc job/stage.cc job/tunnel.cc job/uploads.cc job/worker.cc
  DEPS gb_state gb_watch)
gb_library(gb_tools
  SOURCES tools/arguments.cc tools/command_tools.cc tools/file_tools.cc tools/files.cc
          tools/model_tools.cc tools/processes.cc
  DEPS gb_job gb_text)
gb_library(gb_rpc
  SOURCES rpc/agent_calls.cc
          rpc/calls.cc rpc/open_calls.cc rpc/provisioning_calls.cc rpc/session_service.cc
          rpc/tool_service.cc
  DEPS gb_tools gb_services)

# Only the daemon's own folder knows that sandboxes are made by Docker.
gb_library(gb_config SOURCES daemon/config.cc DEPS gb_job gb_docker gb_toml)
gb_proto_library(gb_health ROOT ${CMAKE_CURRENT_SOURCE_DIR}/daemon PROTOS grpc/health/v1/health
  DEPS protobuf::libprotobuf)
# Nothing refers to the descriptors that reflection serves, so as libraries they would be dropped.
add_executable(gloveboxd daemon/listeners.cc daemon/main.cc
  $<TARGET_OBJECTS:gb_services> $<TARGET_OBJECTS:gb_health>)
target_link_libraries(gloveboxd PRIVATE gb_rpc gb_config absl::synchronization ${GRPC_REFLECTION})

gb_library(gb_reaper SOURCES reaper/pass.cc reaper/verdict.cc DEPS gb_audit gb_engine gb_state)
add_executable(glovebox-reaper reaper/main.cc)
target_link_libraries(glovebox-reaper PRIVATE gb_reaper tomlplusplus::tomlplusplus)

set_property(SOURCE job/worker.cc daemon/main.cc reaper/main.cc
  PROPERTY COMPILE_DEFINITIONS GLOVEBOX_VERSION="${PROJECT_VERSION}")
