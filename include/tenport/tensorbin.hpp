// ttnn's .tensorbin files, in and out.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_TENSORBIN_HPP
#define TENPORT_TENSORBIN_HPP

#include "mesh.hpp"

TENPORT_BEGIN_NAMESPACE

/// What a file holds. One of the two tensors is empty.
struct Tensorbin {
  /// The start of a file, for a caller that makes the shards' bytes itself.
  struct Header {
    /// The header, as uint8.
    Tensor bytes;
    /// The size of the whole file.
    size_t file_size;
  };

  Tensorbin() = default;
  /// A file for one device.
  Tensorbin(Tensor single) : tensor(std::move(single)) {}
  /// A file for a mesh.
  Tensorbin(MeshTensor spread) : mesh_tensor(std::move(spread)) {}

  /// Maps a .tensorbin file, and checks its whole header.
  static Result<Tensorbin> open(const std::string &path) {
    Tensorbin file;
    if (Status status(tenport_tensorbin_open(path.c_str(), &file.fields)); !status.ok()) return status.error();
    file.tensor = Tensor::adopt(std::exchange(file.fields.tensor, nullptr));
    file.mesh_tensor = MeshTensor::adopt(std::exchange(file.fields.mesh_tensor, nullptr));
    return file;
  }

  /// Sets the logical shape that ttnn is to see for each shard, as it expects of a prepared weight.
  Tensorbin &set_label(Dims shape) {
    fields.label_rank = detail::rank_of(shape.size());
    std::copy_n(shape.begin(), std::min<size_t>(shape.size(), TENPORT_MAX_RANK), fields.label);
    return *this;
  }

  Status save(const std::string &path) const {
    const tenport_tensorbin_t raw = contents();
    return Status(tenport_tensorbin_save(path.c_str(), &raw));
  }

  Result<Header> header(const Desc &each_shard) const {
    const tenport_tensorbin_t raw = contents();
    size_t file_size = 0;
    auto bytes = detail::make<Tensor>(
        [&](tenport_tensor_t **out) { return tenport_tensorbin_make_header(&raw, &each_shard, out, &file_size); });
    if (!bytes.ok()) return bytes.error();
    return Header{bytes.value(), file_size};
  }

  /// The tensor of a file for one device.
  Tensor tensor;
  /// The tensor of any other file.
  MeshTensor mesh_tensor;
  /// The label, the device mesh and the memory config. Its own two handles are not used.
  Sized<tenport_tensorbin_t> fields;

 private:
  tenport_tensorbin_t contents() const {
    tenport_tensorbin_t raw = fields;
    raw.tensor = tensor.get();
    raw.mesh_tensor = mesh_tensor.get();
    return raw;
  }
};

TENPORT_END_NAMESPACE

#endif
