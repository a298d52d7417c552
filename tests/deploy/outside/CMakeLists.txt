# A project of someone else's. With -DFROM=URL it fetches Glovebox, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.25)
project(outside C CXX)

if(FROM)
  include(FetchContent)
  FetchContent_Declare(glovebox GIT_REPOSITORY ${FROM} GIT_TAG main)
  FetchContent_MakeAvailable(glovebox)
else()
  find_package(glovebox 0.1 REQUIRED)
endif()

add_executable(outside main.cc)
target_link_libraries(outside PRIVATE glovebox::source)
