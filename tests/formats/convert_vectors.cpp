// convert_vectors FROM TO FORMAT, for exchange-with-gensim. FORMAT is the number of a VectorFormat.

#include <tandem/data/word_vectors.h>

int main(int argc, char** argv) {
  using namespace tandem::data;
  if (argc != 4) return 2;

  const auto [words, table] = read_vectors(argv[1]);
  save_vectors(argv[2], words, table, {static_cast<VectorFormat>(std::stoi(argv[3]))});
}
