// Meshes, and tensors spread over them.
// SPDX-License-Identifier: Apache-2.0
#ifndef TENPORT_MESH_HPP
#define TENPORT_MESH_HPP

#include "tensor.hpp"

TENPORT_BEGIN_NAMESPACE

/// The placement of one mesh axis.
using Placement = tenport_placement_t;
/// A placement for each axis of a mesh.
using Placements = Span<const Placement>;

/// The devices along the axis hold unrelated values.
constexpr Placement per_device() { return {TENPORT_PLACEMENT_PER_DEVICE, 0}; }
/// The devices along the axis hold the same values.
constexpr Placement replicate() { return {TENPORT_PLACEMENT_REPLICATE, 0}; }
/// The devices along the axis hold chunks of dimension `dim`. Axes that shard one dimension cut it by increasing
/// `order`, and from the first to the last where that is equal.
constexpr Placement shard(int32_t dim, int32_t order = 0) {
  return {order == 0 ? TENPORT_PLACEMENT_SHARD : TENPORT_PLACEMENT_ORDERED_SHARD + order, dim};
}

/// An N-dimensional grid of devices.
class Mesh : public Handle<Mesh, tenport_mesh_t, tenport_mesh_retain, tenport_mesh_release> {
 public:
  /// A mesh of this shape. `ids` has one for each device in row-major order, or is empty to number them from 0.
  static Result<Mesh> create(Dims extents, Span<const int32_t> ids = {}) {
    const int32_t axes = detail::rank_of(extents.size());
    auto numbered = detail::make<Mesh>(tenport_mesh_create, extents.data(), axes, nullptr);
    if (!numbered.ok() || ids.empty()) return numbered;
    if (Status status = detail::check_count("ids", ids.size(), numbered->device_count()); !status.ok()) {
      return status.error();
    }
    return detail::make<Mesh>(tenport_mesh_create, extents.data(), axes, ids.data());
  }

  size_t rank() const { return static_cast<size_t>(tenport_mesh_rank(get())); }
  Dims shape() const { return Dims(tenport_mesh_shape(get()), rank()); }
  size_t device_count() const { return tenport_mesh_device_count(get()); }
  Span<const int32_t> device_ids() const { return Span<const int32_t>(tenport_mesh_device_ids(get()), device_count()); }
  Result<size_t> index(Dims coordinate) const {
    return detail::call<size_t>(tenport_mesh_index, get(), coordinate.data(), detail::rank_of(coordinate.size()));
  }
  /// A mesh on some of these devices, which it takes as ttnn's mappers do.
  Result<Mesh> place_as_ttnn(Dims extents) const {
    return detail::make<Mesh>(tenport_mesh_place_as_ttnn, get(), extents.data(), detail::rank_of(extents.size()));
  }
};

/// A mesh, a placement for each of its axes, and a tensor for each of its devices.
class MeshTensor
    : public Handle<MeshTensor, tenport_mesh_tensor_t, tenport_mesh_tensor_retain, tenport_mesh_tensor_release> {
 public:
  /// Joins a shard for each device. An empty Tensor is an absent shard, and without placements every axis is
  /// per-device.
  static Result<MeshTensor> create(const Mesh &on, Placements placements, Span<const Tensor> shards,
                                   Dims global_shape = {}) {
    if (Status status = check(on, placements); !status.ok()) return status.error();
    return detail::make<MeshTensor>(tenport_mesh_tensor_create, on.get(), or_null(placements),
                                    detail::raw_handles(shards).data(), shards.size(), or_null(global_shape),
                                    detail::rank_of(global_shape.size()));
  }
  /// Spreads a tensor over a mesh. Without placements it is replicated.
  static Result<MeshTensor> distribute(const Tensor &tensor, const Mesh &on, Placements placements = {}) {
    if (Status status = check(on, placements); !status.ok()) return status.error();
    return detail::make<MeshTensor>(tenport_tensor_distribute, tensor.get(), on.get(), or_null(placements));
  }
  /// Reshards in one pass, for every device.
  Result<MeshTensor> redistribute(const Mesh &on, Placements placements = {}) const {
    return redistribute(on, placements, on.device_ids());
  }
  /// Reshards for only the devices with these ids, of which there must be at least one.
  Result<MeshTensor> redistribute(const Mesh &on, Placements placements, Span<const int32_t> ids) const {
    if (Status status = check(on, placements); !status.ok()) return status.error();
    if (ids.empty()) return Error(TENPORT_INVALID_ARGUMENT, "ids is empty; a mesh tensor needs a shard");
    return detail::make<MeshTensor>(tenport_mesh_tensor_redistribute, get(), on.get(), or_null(placements), ids.data(),
                                    ids.size());
  }

  Mesh mesh() const { return Mesh::share(tenport_mesh_tensor_mesh(get())); }
  DType dtype() const { return tenport_mesh_tensor_dtype(get()); }
  Placement placement(int32_t axis) const { return tenport_mesh_tensor_placement(get(), axis); }
  /// A shard by its row-major index. It is empty if the shard is absent.
  Tensor shard(size_t index) const { return Tensor::share(tenport_mesh_tensor_shard(get(), index)); }
  Result<Desc> describe() const { return detail::call<Desc>(tenport_mesh_tensor_describe, get()); }

  Result<MeshTensor> convert_lazy(const ConvertOptions &options = {}) const {
    return detail::make<MeshTensor>(tenport_mesh_tensor_convert_lazy, get(), &options);
  }
  Result<MeshTensor> convert(const ConvertOptions &options = {}) const {
    return detail::make<MeshTensor>(tenport_mesh_tensor_convert, get(), &options);
  }
  Result<Tensor> gather(const ConvertOptions &options = {}) const {
    return detail::make<Tensor>(tenport_mesh_tensor_gather, get(), &options);
  }
  Status gather_into(const ConvertOptions &options, void *buffer, size_t size) const {
    return Status(tenport_mesh_tensor_gather_into(get(), &options, buffer, size));
  }

  /// What each device should hold of `expected`, to compare its shard with.
  Result<MeshTensor> expected_shards(const Tensor &expected) const {
    return detail::make<MeshTensor>(tenport_mesh_tensor_expected_shards, get(), expected.get(), nullptr);
  }
  Result<MeshTensor> expected_shards(const MeshTensor &expected) const {
    return detail::make<MeshTensor>(tenport_mesh_tensor_expected_shards, get(), nullptr, expected.get());
  }

 private:
  static Status check(const Mesh &on, Placements placements) {
    return detail::check_count("placements", placements.size(), on.rank());
  }
  template <class T>
  static T *or_null(Span<T> span) {
    return span.empty() ? nullptr : span.data();
  }
};

TENPORT_END_NAMESPACE

#endif
