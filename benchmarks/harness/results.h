#pragma once

#include <string>
#include <vector>

namespace tandem::bench {

/// Seconds for one call: the median of the samples, and their lower and upper quartiles.
struct Timing {
  double median, low, high;
};

struct Measurement {
  std::string case_name;
  std::string variant;
  Timing timing;
  double bytes = 0, flops = 0;
  bool is_memory = false;  ///< Then `timing` holds bytes.
};

/// What a program found, printed as it comes. The times of a quick run are neither printed nor written.
class Results {
 public:
  std::string device;
  std::string hardware;
  int threads = 1;
  int ranks = 1;
  bool quick = false;
  bool simulated = false;
  bool prints = true;
  std::string json_path;  ///< Empty for no file.

  void print_heading() const;
  void add(const Measurement& measurement);
  void add_failure(const std::string& case_name, const std::string& error);

  bool empty() const { return measurements_.empty() && failures_.empty(); }
  bool has_failures() const { return !failures_.empty(); }
  void write_json() const;

 private:
  struct Failure {
    std::string case_name;
    std::string error;
  };

  std::vector<Measurement> measurements_;
  std::vector<Failure> failures_;
};

}  // namespace tandem::bench
