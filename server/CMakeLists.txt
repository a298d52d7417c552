gb_library(gb_text SOURCES text/render.cc DEPS gb_base gb_messages absl::str_format)
gb_library(gb_job
  SOURCES job/job.cc job/requests.cc job/state_file.cc job/uploads.cc job/worker.cc
  DEPS gb_sandbox nlohmann_json::nlohmann_json spdlog::spdlog)
gb_library(gb_rpc SOURCES rpc/session_service.cc rpc/tool_service.cc DEPS gb_job gb_text gb_services)

# Only the daemon's own folder knows that sandboxes are made by Docker.
gb_library(gb_config SOURCES daemon/config.cc DEPS gb_job gb_docker tomlplusplus::tomlplusplus)
# Nothing refers to the descriptors that reflection serves, so as libraries they would be dropped.
add_executable(gloveboxd daemon/listeners.cc daemon/main.cc
  $<TARGET_OBJECTS:gb_services> $<TARGET_OBJECTS:gb_health>)
target_link_libraries(gloveboxd PRIVATE gb_rpc gb_config ${GRPC_REFLECTION})

set_property(SOURCE job/worker.cc daemon/main.cc
  PROPERTY COMPILE_DEFINITIONS GLOVEBOX_VERSION="${PROJECT_VERSION}")
