cmake_minimum_required(VERSION 3.18)
project(translate LANGUAGES C)

find_package(seqport 0.1 REQUIRED)
add_executable(translate translate.c)
target_link_libraries(translate PRIVATE seqport::seqport)
