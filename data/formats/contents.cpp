#include <algorithm>

#include <tandem/data/formats/contents.h>
#include <tandem/data/formats/inflater.h>

namespace tandem::detail {

FileContents::FileContents(const std::string& path, const std::shared_ptr<ScratchFile>& scratch)
    : path_(path) {
  const InputFile file(path);

  version_ = file.version();
  if (is_gzip(file)) gzip_ = std::make_shared<const GzipIndex>(file, scratch);
}

FileContents::FileContents(const InputFile& plain) : path_(plain.path()), version_(plain.version()) {}

void FileContents::check_unchanged() const {
  const InputFile reopened(path_, version_);
}

ContentsReader::ContentsReader(const FileContents& contents)
    : contents_(contents), file_(contents.path_, contents.version_) {}

ContentsReader::~ContentsReader() = default;

void ContentsReader::read(void* destination, int64_t bytes, int64_t offset) {
  if (!contents_.is_packed()) return file_.read(destination, bytes, offset);

  contents_.gzip_->seek(inflater_, file_, offset);
  for (int64_t done = 0; done < bytes;) {
    done += inflater_->read_some(static_cast<char*>(destination) + done, bytes - done);
  }
}

std::string ContentsReader::bytes_at(int64_t offset, int64_t bytes) {
  std::string found(std::min(bytes, contents_.size() - offset), '\0');
  read(found.data(), std::ssize(found), offset);
  return found;
}

}  // namespace tandem::detail
