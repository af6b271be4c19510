#include "output.h"

#include <array>
#include <cerrno>

#include <fcntl.h>
#include <unistd.h>

#include <tandem/core/internal/fail.h>
#include <tandem/distributed/launch/process.h>

namespace tandem::tools {

using namespace detail;

namespace {

constexpr size_t pipe_bytes = size_t{64} << 10;
constexpr size_t longest_line = size_t{1} << 20;

}  // namespace

/// False if there was nothing.
bool Output::copy_some(Pipe& pipe) {
  std::array<char, pipe_bytes> buffer;
  const ssize_t count = read(pipe.source.descriptor(), buffer.data(), buffer.size());
  if (count == 0) pipe.source = Socket();
  if (count <= 0) return false;

  std::string lines;
  for (const char character : std::string_view(buffer.data(), count)) {
    if (character != '\n') pipe.unfinished_line += character;
    if (character == '\n' || pipe.unfinished_line.size() >= longest_line)
      lines += pipe.label + std::exchange(pipe.unfinished_line, "") + '\n';
  }

  print(pipe, lines);
  return true;
}

void Output::copy_rest(Pipe& pipe) {
  constexpr int reads_for_largest_pipe = 16;
  for (int reads = 0; reads < reads_for_largest_pipe && copy_some(pipe); ++reads) {
  }

  if (!pipe.unfinished_line.empty()) print(pipe, pipe.label + pipe.unfinished_line + '\n');
}

void Output::print(const Pipe& pipe, const std::string& lines) {
  if (!write_fully(pipe.destination, lines) && pipe.destination == STDOUT_FILENO) write_error_ = errno;
}

Output::~Output() {
  stop_ = Socket();
  if (thread_.joinable()) thread_.join();

  for (Pipe& pipe : pipes_) {
    copy_rest(pipe);
  }
}

Socket Output::add_pipe(int rank, int destination) {
  std::array<int, 2> ends = {};
  checked_system_call("pipe", pipe2(ends.data(), O_CLOEXEC));
  fcntl(ends[0], F_SETFL, O_NONBLOCK);

  pipes_.push_back({Socket(ends[0]), destination, text("[rank ", rank, "] ")});
  return Socket(ends[1]);
}

void Output::start() {
  std::pair<Socket, Socket> ends = Socket::connected_pair();

  stop_ = std::move(ends.first);
  thread_ = std::thread([this, stop = std::move(ends.second)] { copy_until_closed(stop); });
}

void Output::copy_until_closed(const Socket& stop) {
  std::vector<pollfd> sources;

  do {
    sources.clear();
    for (const Pipe& pipe : pipes_) {
      sources.push_back({.fd = pipe.source.descriptor(), .events = POLLIN});
    }
    sources.push_back({.fd = stop.descriptor(), .events = POLLIN});
    poll_until(sources, Deadline(INFINITY));

    for (size_t i = 0; i < pipes_.size(); ++i) {
      if (sources[i].revents) copy_some(pipes_[i]);
    }
  } while (!sources.back().revents);
}

}  // namespace tandem::tools
