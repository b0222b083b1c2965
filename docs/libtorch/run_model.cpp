// Runs a saved TorchScript module that uses fastpool, with no Python.
#include <torch/script.h>

#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 2) throw std::invalid_argument("usage: run_model MODEL.pt");
  torch::jit::Module model = torch::jit::load(argv[1]);
  const at::Tensor input = at::arange(64.0).view({1, 1, 8, 8});
  for (const at::Tensor& value : model.forward({input}).toTensor().flatten().unbind()) {
    std::cout << value.item<float>() << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
