# Gives the targets glovebox::client, glovebox::source and glovebox::worker.
include(${CMAKE_CURRENT_LIST_DIR}/library.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/glovebox-targets.cmake)
