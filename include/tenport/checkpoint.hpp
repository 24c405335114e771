// Opening safetensors and GGUF files, and saving safetensors.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_CHECKPOINT_HPP
#define TENPORT_CHECKPOINT_HPP

#include "mesh.hpp"

#include <map>

TENPORT_BEGIN_NAMESPACE

/// How a checkpoint is opened.
using CheckpointOptions = Sized<tenport_checkpoint_options_t>;

/// An open safetensors or GGUF file, or all those of a model.
class Checkpoint
    : public Handle<Checkpoint, tenport_checkpoint_t, tenport_checkpoint_retain, tenport_checkpoint_release> {
 public:
  /// A name and what it stands for. One of the two tensors is empty.
  struct Entry {
    /// Names a single tensor.
    Entry(std::string key, Tensor single) : name(std::move(key)), tensor(std::move(single)) {}
    /// Names a mesh tensor.
    Entry(std::string key, MeshTensor spread) : name(std::move(key)), mesh_tensor(std::move(spread)) {}

    /// The name, in UTF-8.
    std::string name;
    /// Empty for a mesh tensor.
    Tensor tensor;
    /// Empty for a single tensor.
    MeshTensor mesh_tensor;
  };
  /// A file's free-form pairs of text.
  using Metadata = std::map<std::string, std::string>;

  /// Opens a file, or a model's folder or index. A quantised model is dequantised; the option `as_stored` gives its
  /// codes.
  static Result<Checkpoint> open(const std::string &path) {
    return detail::make<Checkpoint>(tenport_checkpoint_open, path.c_str());
  }

  static Result<Checkpoint> open(const std::string &path, const CheckpointOptions &options) {
    return detail::make<Checkpoint>(tenport_checkpoint_open_with, path.c_str(), &options);
  }

  static Status save(const std::string &path, Span<const Entry> contents, const Metadata &pairs = {}) {
    std::vector<tenport_checkpoint_entry_t> raw_entries;
    std::vector<tenport_checkpoint_metadata_t> raw_pairs;
    for (const Entry &entry : contents) {
      raw_entries.push_back({entry.name.c_str(), entry.tensor.get(), entry.mesh_tensor.get()});
    }
    for (const auto &[key, value] : pairs) raw_pairs.push_back({key.c_str(), value.c_str()});
    return Status(tenport_checkpoint_save(path.c_str(), raw_entries.data(), raw_entries.size(), raw_pairs.data(),
                                          raw_pairs.size()));
  }

  Result<Tensor> tensor(const std::string &name) const {
    return detail::make<Tensor>(tenport_checkpoint_get, get(), name.c_str());
  }
  Result<MeshTensor> mesh_tensor(const std::string &name) const {
    return detail::make<MeshTensor>(tenport_checkpoint_get_mesh, get(), name.c_str());
  }

  /// Every tensor and mesh tensor, in the order of the names.
  std::vector<Entry> entries() const {
    std::vector<Entry> all;
    for (size_t index = 0; index < tenport_checkpoint_entry_count(get()); index++) {
      const tenport_checkpoint_entry_t entry = tenport_checkpoint_entry(get(), index);
      all.emplace_back(entry.name, Tensor::share(entry.tensor)).mesh_tensor = MeshTensor::share(entry.mesh_tensor);
    }
    return all;
  }

  /// The text of the model's config.json, or "" if there is none.
  std::string config() const {
    const char *text = tenport_checkpoint_config(get());
    return text ? text : "";
  }

  /// The file's metadata, without Tenport's own.
  Metadata metadata() const {
    Metadata all;
    for (size_t index = 0; index < tenport_checkpoint_metadata_count(get()); index++) {
      const tenport_checkpoint_metadata_t pair = tenport_checkpoint_metadata(get(), index);
      all.emplace(pair.key, pair.value);
    }
    return all;
  }
};

TENPORT_END_NAMESPACE

#endif
