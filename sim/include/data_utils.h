// The file helpers that kernel tests expect. Both report errors on standard error.
#pragma once

#include <cstddef>
#include <string>

/// Reads the whole file into `buffer`, unless it is empty or larger than `bufferSize`.
bool ReadFile(const std::string& path, std::size_t& fileSize, void* buffer, std::size_t bufferSize);

bool WriteFile(const std::string& path, const void* buffer, std::size_t size);
