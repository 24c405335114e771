/* Comparison across dtypes and layouts. The Python tests hold its statistics to NumPy. */
#include <math.h>

#include "check.h"

static tenport_comparison_t compared(tenport_tensor_t *actual, tenport_tensor_t *expected, double atol) {
  tenport_compare_options_t options = {sizeof options, atol, 0};
  tenport_comparison_t result = TENPORT_INIT(tenport_comparison_t);
  OK(tenport_tensor_compare(actual, expected, &options, &result));
  tenport_tensor_release(actual), tenport_tensor_release(expected);
  return result;
}

static void the_first_largest_error_is_found_in_tiles(void) {
  tenport_tensor_t *expected = counting_tensor(2, (int64_t[]){300, 700}), *wrong = counting_tensor(2, (int64_t[]){300, 700});
  float *values = tenport_tensor_data(wrong);
  values[699] += 8, values[700] -= 8, values[200000] += 8, values[4] += 2;
  tenport_comparison_t result = compared(converted(wrong, TENPORT_INT32, TENPORT_LAYOUT_TILE), expected, 2);
  CHECK(result.max_abs_error == 8 && result.max_abs_index == 699 && result.mismatch_count == 3);
  CHECK(result.max_rel_error == 0.5 && result.max_rel_index == 4 && result.element_count == 210000);
  CHECK(result.pcc < 1 && result.pcc > 0.999999);
  tenport_tensor_release(wrong);
}

static void special_values_are_counted_apart(void) {
  const int64_t shape[] = {6};
  tenport_comparison_t result = compared(tensor_of(TENPORT_FLOAT32, 1, shape, (float[]){NAN, NAN, INFINITY, INFINITY, 1, 2}),
                                         tensor_of(TENPORT_FLOAT64, 1, shape, (double[]){NAN, 0, INFINITY, -INFINITY, 2, 1}), 0);
  CHECK(result.nan_mismatch_count == 1 && result.inf_mismatch_count == 1 && result.mismatch_count == 4);
  CHECK(result.pcc == 0 && result.max_abs_index == 4);
}

static void integers_compare_exactly_and_constants_have_a_correlation(void) {
  const int64_t shape[] = {2};
  tenport_comparison_t result = compared(tensor_of(TENPORT_INT64, 1, shape, (int64_t[]){INT64_MAX, INT64_MAX}),
                                         tensor_of(TENPORT_UINT64, 1, shape, (uint64_t[]){INT64_MAX, INT64_MAX - 1}), 0);
  CHECK(result.max_abs_error == 1 && result.max_abs_index == 1 && result.mismatch_count == 1 && result.pcc == 0);
  result = compared(tensor_of(TENPORT_INT8, 1, shape, (int8_t[]){3, 3}), tensor_of(TENPORT_FLOAT32, 1, shape, (float[]){3, 3}), 0);
  CHECK(result.pcc == 1 && result.max_abs_index == -1 && result.mismatch_count == 0);
}

static void shapes_must_match(void) {
  tenport_tensor_t *a = counting_tensor(1, (int64_t[]){6}), *b = counting_tensor(2, (int64_t[]){2, 3});
  tenport_comparison_t result = TENPORT_INIT(tenport_comparison_t);
  FAILS(tenport_tensor_compare(a, b, NULL, &result), TENPORT_INVALID_ARGUMENT, "[6], but expected has [2, 3]");
  FAILS(tenport_tensor_compare(a, a, &(tenport_compare_options_t){24, -1, 0}, &result), TENPORT_INVALID_ARGUMENT, "atol is -1");
  tenport_tensor_release(a), tenport_tensor_release(b);
}

static tenport_status_t verdict(int64_t count, float *actual, float *expected, tenport_close_options_t options) {
  tenport_tensor_t *a = tensor_of(TENPORT_FLOAT32, 3, (int64_t[]){1, 1, count}, actual), *b = tensor_of(TENPORT_FLOAT32, 1, &count, expected);
  options.struct_size = sizeof options;
  tenport_status_t status = tenport_tensor_assert_close(a, b, &options);
  tenport_tensor_release(a), tenport_tensor_release(b);
  return status;
}

static void a_verdict_says_what_is_beyond_its_limit(void) {
  float right[] = {1, 2, 3, 4}, scaled[] = {2, 4, 6, 8}, with_nan[] = {1, 2, 3, NAN};
  const tenport_close_options_t correlated = {.pcc = 0.999};
  OK(verdict(4, scaled, right, correlated));
  FAILS(verdict(4, scaled, right, (tenport_close_options_t){.pcc = 0.999, .rel_l2 = 0.5}), TENPORT_MISMATCH, "L2 error is 1.000e0");
  FAILS(verdict(4, scaled, right, (tenport_close_options_t){0}), TENPORT_MISMATCH, "4.000e0, at [0, 0, 3]");
  FAILS(verdict(1, scaled, right, correlated), TENPORT_MISMATCH, "where pcc 0.999 allows");
  FAILS(verdict(4, with_nan, right, correlated), TENPORT_MISMATCH, "in 1 of 4 pairs a NaN");
  FAILS(verdict(4, with_nan, with_nan, correlated), TENPORT_MISMATCH, "equal_nan");
  OK(verdict(4, with_nan, with_nan, (tenport_close_options_t){.equal_nan = 1}));
  FAILS(verdict(4, right, right, (tenport_close_options_t){.pcc = 99}), TENPORT_INVALID_ARGUMENT, "pcc is 99");
}

static void the_metrics_of_a_whole_tensor(void) {
  const int64_t two[] = {2};
  tenport_tensor_t *right = tensor_of(TENPORT_FLOAT32, 1, two, (float[]){3, 4});
  tenport_tensor_t *wrong = tensor_of(TENPORT_FLOAT32, 1, two, (float[]){3, 5});
  tenport_comparison_t result = TENPORT_INIT(tenport_comparison_t);
  OK(tenport_tensor_compare(right, right, NULL, &result));
  CHECK(result.rel_l2_error == 0 && result.sqnr == INFINITY && result.cosine_similarity == 1);
  OK(tenport_tensor_compare(wrong, right, NULL, &result));
  CHECK(result.rel_l2_error == 0.2 && result.mean_abs_error == 0.5 && result.max_abs_index == 1);
  tenport_tensor_release(right), tenport_tensor_release(wrong);
}

static void every_device_has_its_expected_shard(void) {
  tenport_tensor_t *whole = counting_tensor(1, (int64_t[]){4}), *shorter = counting_tensor(1, (int64_t[]){3});
  const tenport_placement_t halves = {TENPORT_PLACEMENT_SHARD, 0};
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *cut, *replicas, *first, *due;
  OK(tenport_mesh_create((int64_t[]){2}, 1, NULL, &mesh));
  OK(tenport_tensor_distribute(whole, mesh, &halves, &cut));
  OK(tenport_tensor_distribute(whole, mesh, NULL, &replicas));
  OK(tenport_mesh_tensor_expected_shards(cut, whole, NULL, &due));
  CHECK(reads_as(tenport_mesh_tensor_shard(due, 1), TENPORT_FLOAT32, (float[]){2, 3}, 8));
  tenport_mesh_tensor_release(due);
  OK(tenport_mesh_tensor_expected_shards(replicas, NULL, cut, &due));
  CHECK(reads_as(tenport_mesh_tensor_shard(due, 1), TENPORT_FLOAT32, (float[]){0, 1, 2, 3}, 16));
  tenport_mesh_tensor_release(due);
  OK(tenport_mesh_tensor_redistribute(cut, mesh, &halves, (int32_t[]){0}, 1, &first));
  FAILS(tenport_mesh_tensor_expected_shards(cut, NULL, first, &due), TENPORT_UNAVAILABLE, "shard 1 of expected");
  FAILS(tenport_mesh_tensor_expected_shards(cut, shorter, NULL, &due), TENPORT_INVALID_ARGUMENT, "expected has [3]");
  FAILS(tenport_mesh_tensor_expected_shards(cut, whole, cut, &due), TENPORT_INVALID_ARGUMENT, "one of expected");
  tenport_mesh_tensor_release(cut), tenport_mesh_tensor_release(replicas), tenport_mesh_tensor_release(first);
  tenport_mesh_release(mesh), tenport_tensor_release(whole), tenport_tensor_release(shorter);
}

/* Releases the tensor. */
static tenport_statistics_t statistics_of(tenport_tensor_t *tensor) {
  tenport_statistics_t found = TENPORT_INIT(tenport_statistics_t);
  OK(tenport_tensor_statistics(tensor, &found));
  tenport_tensor_release(tensor);
  return found;
}

static void statistics_leave_out_padding_and_special_values(void) {
  tenport_tensor_t *values = counting_tensor(2, (int64_t[]){99, 101});
  float *data = (float *)tenport_tensor_data(values);
  data[0] = data[9998] = NAN, data[1] = -INFINITY, data[5000] = 1e6;
  tenport_statistics_t found = statistics_of(converted(values, TENPORT_FLOAT32, TENPORT_LAYOUT_TILE));
  CHECK(found.min == 2 && found.max == 1e6 && found.nan_count == 2 && found.inf_count == 1);
  tenport_tensor_release(values);
  found = statistics_of(tensor_of(TENPORT_UINT64, 1, (int64_t[]){2}, (uint64_t[]){UINT64_MAX - 1, 3}));
  CHECK(found.integer_min == 3 && (uint64_t)found.integer_max == UINT64_MAX - 1 && found.min == 3);
  CHECK(isnan(statistics_of(counting_tensor(1, (int64_t[]){0})).max));
  values = tensor_of(TENPORT_COMPLEX64, 0, NULL, (float[]){1, 2});
  FAILS(tenport_tensor_statistics(values, &found), TENPORT_UNSUPPORTED, "no order");
  tenport_tensor_release(values);
}

int main(void) {
  every_device_has_its_expected_shard();
  statistics_leave_out_padding_and_special_values();
  a_verdict_says_what_is_beyond_its_limit();
  the_metrics_of_a_whole_tensor();
  the_first_largest_error_is_found_in_tiles();
  special_values_are_counted_apart();
  integers_compare_exactly_and_constants_have_a_correlation();
  shapes_must_match();
  return 0;
}
