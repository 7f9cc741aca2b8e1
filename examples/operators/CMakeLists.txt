# A project of its own, outside Tilewise's build. Point CMAKE_PREFIX_PATH at an installed Tilewise.
cmake_minimum_required(VERSION 3.25)
project(train LANGUAGES CXX)

find_package(tilewise REQUIRED)
add_executable(train train.cpp)
tilewise_add_operators(train FORMULAS adabelief.h)
