#pragma once

#include <charconv>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <sstream>

#include <CLI/CLI.hpp>
#include <unistd.h>

// CLI11 validators. Its own take 010 for eight, let -1 wrap around, and do not look at permissions. Paths are
// checked at the start, so that a typing error does not cost a training run.
namespace tandem::examples {

namespace fs = std::filesystem;

/// `problem` says what is wrong with a value, if anything. Of a repeated flag, only the last value counts.
inline CLI::Validator validator(const std::string& description,
                                const std::function<std::string(std::string&)>& problem) {
  const auto check = [problem](std::string& text) {
    return text.empty() || text.starts_with("--") ? "its value is missing" : problem(text);
  };
  return CLI::Validator(check, description).application_index(0);
}

template <class T>
bool read_decimal(const std::string& text, T& value) {
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, value);
  return result.ec == std::errc() && result.ptr == end;
}

/// For `transform`, as it drops leading zeros.
inline CLI::Validator whole_number(uint64_t least, uint64_t most = INT32_MAX) {
  return validator("", [=](std::string& text) -> std::string {
    uint64_t value = 0;
    if (!read_decimal(text, value) || value < least || value > most) {
      return "'" + text + "' is not a whole number from " + std::to_string(least) + " to " +
             std::to_string(most);
    }

    text = std::to_string(value);
    return "";
  });
}

inline CLI::Validator positive_list() {
  return validator("N,N,...", [](const std::string& text) -> std::string {
    std::istringstream list(text + ",");

    for (std::string item; std::getline(list, item, ',');) {
      if (int32_t value = 0; !read_decimal(item, value) || value < 1) {
        return "'" + text + "' is not a list of positive whole numbers, such as 2,1";
      }
    }
    return "";
  });
}

inline CLI::Validator two_teams() {
  return validator("A,B|together", [](const std::string& text) {
    const auto is_size = [](const std::string& item) {
      int16_t ranks = 0;
      return read_decimal(item, ranks) && ranks > 0;
    };

    const size_t comma = text.find(',');
    const bool has_sizes =
        comma != std::string::npos && is_size(text.substr(0, comma)) && is_size(text.substr(comma + 1));
    if (has_sizes || text == "together") return std::string();

    return "'" + text + "' is neither 'together' nor the numbers of ranks of two teams, such as 3,1";
  });
}

inline CLI::Validator not_negative() {
  return validator("", [](const std::string& text) {
    double value = 0;
    const bool is_good = read_decimal(text, value) && std::isfinite(value) && value >= 0;
    return is_good ? "" : "'" + text + "' is not a number of 0 or more, such as 0.01";
  });
}

/// `choices` has bars between them, as in "cpu|cuda".
inline CLI::Validator one_of(const std::string& choices) {
  return validator(choices, [=](const std::string& text) {
    std::istringstream list(choices);

    for (std::string choice; std::getline(list, choice, '|');) {
      if (choice == text) return std::string();
    }
    return "'" + text + "' is not one of " + choices;
  });
}

inline std::string access_problem(const fs::path& path, int mode) {
  if (access(path.c_str(), mode) == 0) return "";

  const std::string cause = std::strerror(errno);
  return (mode == R_OK ? "cannot read '" : "cannot write in '") + path.string() + "': " + cause;
}

inline std::string folder_problem(const fs::path& folder) {
  std::error_code unknown;
  if (fs::exists(folder, unknown) && !fs::is_directory(folder, unknown)) {
    return "'" + folder.string() + "' is not a folder";
  }
  return access_problem(folder.empty() ? "." : folder, W_OK);
}

inline CLI::Validator readable() {
  return validator("PATH", [](const std::string& path) { return access_problem(path, R_OK); });
}

inline CLI::Validator readable_or_pattern() {
  return validator("PATH", [](const std::string& path) {
    const bool is_pattern = path.find_first_of("*?[") != std::string::npos;
    return is_pattern ? "" : access_problem(path, R_OK);
  });
}

inline CLI::Validator writable_file() {
  return validator("FILE", [](const std::string& path) {
    std::error_code unknown;
    if (fs::is_directory(path, unknown)) return "'" + path + "' is a folder";
    if (fs::exists(path, unknown)) return access_problem(path, W_OK);
    return folder_problem(fs::path(path).parent_path());
  });
}

/// It need not exist yet.
inline CLI::Validator writable_folder() {
  return validator("DIR", [](const std::string& path) {
    fs::path existing = fs::absolute(path);
    for (std::error_code unknown; !fs::exists(existing, unknown);) {
      existing = existing.parent_path();
    }
    return folder_problem(existing);
  });
}

}  // namespace tandem::examples
