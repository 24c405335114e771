/* Saving and opening through the C ABI. tests/checkpoint.rs covers the format itself. */
#define _POSIX_C_SOURCE 200809L
#include "check.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>
#ifndef _WIN32
#include <sys/resource.h>
#include <sys/wait.h>
#endif

static const float counted[] = {0, 1, 2, 3, 4, 5};

static tenport_status_t save_one(const char *path, const tenport_tensor_t *tensor) {
  tenport_checkpoint_entry_t entry = {"w", tensor, NULL};
  return tenport_checkpoint_save(path, &entry, 1, NULL, 0);
}

static tenport_tensor_t *load_one(const char *path) {
  tenport_checkpoint_t *checkpoint;
  tenport_tensor_t *tensor;
  OK(tenport_checkpoint_open(path, &checkpoint));
  OK(tenport_checkpoint_get(checkpoint, "w", &tensor));
  tenport_checkpoint_release(checkpoint);
  return tensor;
}

static int holds_counted(const char *path) {
  tenport_tensor_t *tensor = load_one(path);
  int same = reads_as(tensor, TENPORT_FLOAT32, counted, sizeof counted);
  tenport_tensor_release(tensor);
  return same;
}

/* Empties the current folder, and returns how many files it held. */
static int remove_files(void) {
  DIR *folder = opendir(".");
  int count = 0;
  for (struct dirent *file; (file = readdir(folder));) count += unlink(file->d_name) == 0;
  closedir(folder);
  return count;
}

static void entries_and_metadata_are_listed(const tenport_tensor_t *small) {
  tenport_mesh_t *mesh;
  tenport_mesh_tensor_t *replicated, *loaded;
  tenport_checkpoint_t *checkpoint;
  tenport_tensor_t *tensor;
  OK(tenport_mesh_create((int64_t[]){1, 2}, 2, NULL, &mesh));
  OK(tenport_tensor_distribute(small, mesh, NULL, &replicated));
  tenport_checkpoint_entry_t entries[] = {{"plain", small, NULL}, {"mesh", NULL, replicated}};
  tenport_checkpoint_metadata_t metadata[] = {{"source", "test"}, {"groups", "4"}};
  OK(tenport_checkpoint_save("list", entries, 2, metadata, 2));

  OK(tenport_checkpoint_open("list", &checkpoint));
  CHECK(tenport_checkpoint_entry_count(checkpoint) == 2 && !tenport_checkpoint_entry(checkpoint, 2).name);
  tenport_checkpoint_entry_t first = tenport_checkpoint_entry(checkpoint, 0);
  CHECK(!strcmp(first.name, "mesh") && first.mesh_tensor && !first.tensor);
  CHECK(reads_as(tenport_checkpoint_entry(checkpoint, 1).tensor, TENPORT_FLOAT32, counted, sizeof counted));
  CHECK(tenport_checkpoint_metadata_count(checkpoint) == 2 && !tenport_checkpoint_metadata(checkpoint, 2).key);
  CHECK(!strcmp(tenport_checkpoint_metadata(checkpoint, 0).key, "groups"));
  CHECK(!strcmp(tenport_checkpoint_metadata(checkpoint, 1).value, "test"));
  FAILS(tenport_checkpoint_get(checkpoint, "pla", &tensor), TENPORT_NOT_FOUND, "such as \"plain\"");
  FAILS(tenport_checkpoint_get(checkpoint, "mesh", &tensor), TENPORT_INVALID_ARGUMENT, "is a mesh tensor");
  FAILS(tenport_checkpoint_get_mesh(checkpoint, "plain", &loaded), TENPORT_INVALID_ARGUMENT, "single tensor");
  OK(tenport_checkpoint_get_mesh(checkpoint, "mesh", &loaded));
  tenport_checkpoint_release(checkpoint);
  CHECK(tenport_mesh_tensor_shard(loaded, 0) == tenport_mesh_tensor_shard(loaded, 1));
  CHECK(reads_as(tenport_mesh_tensor_shard(loaded, 1), TENPORT_FLOAT32, counted, sizeof counted));

  entries[1].name = "plain";
  FAILS(tenport_checkpoint_save("list", entries, 2, NULL, 0), TENPORT_INVALID_ARGUMENT, "given twice");
  entries[1].name = "__metadata__";
  FAILS(tenport_checkpoint_save("list", entries, 2, NULL, 0), TENPORT_INVALID_ARGUMENT, "reserved");
  entries[1].tensor = small;
  FAILS(tenport_checkpoint_save("list", entries, 2, NULL, 0), TENPORT_INVALID_ARGUMENT, "exactly one");
  metadata[0].key = "tenport";
  FAILS(tenport_checkpoint_save("list", entries, 1, metadata, 2), TENPORT_INVALID_ARGUMENT, "reserved");
  tenport_mesh_tensor_release(loaded);
  tenport_mesh_tensor_release(replicated);
  tenport_mesh_release(mesh);
  CHECK(remove_files() == 1);
}

static void mapped_tensors_are_private(const tenport_tensor_t *small) {
  OK(save_one("file", small));
  tenport_tensor_t *mapped = load_one("file");
  CHECK(!tenport_tensor_is_read_only(mapped));
  float *values = tenport_tensor_data(mapped);
  values[0] = 9;
  CHECK(holds_counted("file"));

#ifdef _WIN32
  not_run("saving through a link");
  OK(save_one("file", mapped));
  CHECK(!holds_counted("file") && values[0] == 9 && values[5] == 5);
  tenport_tensor_release(mapped);
  CHECK(remove_files() >= 1);
#else
  /* Saving over the file that the tensor maps, through a link, keeps the link and the permissions. */
  struct stat info;
  CHECK(chmod("file", 0640) == 0 && symlink("file", "link") == 0);
  OK(save_one("link", mapped));
  CHECK(!holds_counted("file") && values[0] == 9 && values[5] == 5);
  CHECK(lstat("file", &info) == 0 && (info.st_mode & 0777) == 0640);
  tenport_tensor_release(mapped);
  CHECK(remove_files() == 2);
#endif
}

static tenport_status_t as_int16(void *user_data, const tenport_desc_t *logical, tenport_convert_options_t *stored) {
  (void)user_data, (void)logical;
  stored->dtype = TENPORT_INT16;
  return TENPORT_OK;
}

static void device_tensors_are_saved_in_their_logical_dtype(const tenport_tensor_t *small) {
  tenport_context_t *context;
  tenport_tensor_t *uploaded;
  OK(tenport_context_create_host(NULL, &context));
  OK(tenport_context_set_layout_policy(context, as_int16, NULL, NULL));
  OK(tenport_context_upload(context, small, 0, NULL, &uploaded, NULL));
  OK(save_one("file", uploaded));
  tenport_tensor_t *loaded = load_one("file");
  CHECK(same_dtype(tenport_tensor_dtype(loaded), TENPORT_FLOAT32) && holds_counted("file"));
  tenport_tensor_release(loaded);
  CHECK(remove_files() == 1);
  tenport_tensor_release(uploaded);
  tenport_context_release(context);
}

static void bad_paths_are_named(const tenport_tensor_t *small) {
  tenport_checkpoint_t *checkpoint;
  FAILS(tenport_checkpoint_open("absent", &checkpoint), TENPORT_NOT_FOUND, "absent");
  CHECK(tenport_last_errno() == ENOENT);
#ifdef _WIN32
  FAILS(tenport_checkpoint_open("caf\xe9", &checkpoint), TENPORT_INVALID_ARGUMENT, "not UTF-8");
#else
  FAILS(tenport_checkpoint_open("/dev/null", &checkpoint), TENPORT_BAD_FILE, "not a regular file");
#endif
  FAILS(tenport_checkpoint_open(".", &checkpoint), TENPORT_BAD_FILE, "no .safetensors file");
  CHECK(tenport_last_errno() == 0);
  FAILS(save_one("absent/file", small), TENPORT_NOT_FOUND, "absent/file");
  CHECK(tenport_last_errno() == ENOENT);
  FAILS(save_one(".", small), TENPORT_IO_ERROR, "not a regular file");
  CHECK(tenport_last_errno() == EISDIR);
  FAILS(save_one("", small), TENPORT_INVALID_ARGUMENT, "empty");
  OK(save_one("cut", small));
  for (off_t size = 140; size >= 0; size -= 70) {
    CHECK(truncate("cut", size) == 0);
    FAILS(tenport_checkpoint_open("cut", &checkpoint), TENPORT_BAD_FILE, "truncated");
    CHECK(!checkpoint);
  }
  CHECK(remove_files() == 1);
}

#ifdef _WIN32
static void an_interrupted_save_leaves_the_old_file(const tenport_tensor_t *small) {
  (void)small;
  not_run("a save under a limit on file sizes");
}

/* Windows refuses the truncation. */
static void a_truncated_file_is_named(const tenport_tensor_t *small) {
  OK(save_one("file", small));
  tenport_tensor_t *tensor = load_one("file");
  CHECK(!fopen("file", "w") && reads_as(tensor, TENPORT_FLOAT32, counted, sizeof counted));
  tenport_tensor_release(tensor);
  remove_files();
}
#else
static void kill_self(int number) {
  (void)number;
  raise(SIGKILL);
}

/* A limit on file sizes stops the save in the middle of the data, with an error or with a signal. */
static void an_interrupted_save_leaves_the_old_file(const tenport_tensor_t *small) {
  tenport_tensor_t *large = counting_tensor(1, (int64_t[]){100000});
  struct rlimit usual, low;
  OK(save_one("file", small));
  CHECK(getrlimit(RLIMIT_FSIZE, &usual) == 0);
  low = usual;
  low.rlim_cur = 200000;
  CHECK(setrlimit(RLIMIT_FSIZE, &low) == 0);

  signal(SIGXFSZ, SIG_IGN);
  FAILS(save_one("file", large), TENPORT_IO_ERROR, "too large");
  CHECK(tenport_last_errno() == EFBIG && strstr(tenport_last_error(), "tensor \""));
  CHECK(holds_counted("file") && remove_files() == 1);

  OK(save_one("file", small));
  int status;
  pid_t child = fork();
  if (child == 0) {
    signal(SIGXFSZ, kill_self);
    _exit(save_one("file", large));
  }
  CHECK(waitpid(child, &status, 0) == child && WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
  CHECK(holds_counted("file"));
  CHECK(setrlimit(RLIMIT_FSIZE, &usual) == 0);
  tenport_tensor_release(large);
  remove_files();
}

static void a_truncated_file_is_named(const tenport_tensor_t *small) {
  OK(save_one("file", small));
  tenport_tensor_t *tensor = load_one("file"), *anew;
  tenport_desc_t desc = {.struct_size = sizeof desc, .dtype = TENPORT_INT32, .rank = 1, .shape = {6}};
  OK(tenport_tensor_wrap(&desc, tenport_tensor_data(tensor), sizeof counted, tenport_tensor_retain(tensor),
                         (tenport_destructor_t)tenport_tensor_release, &anew));
  CHECK(truncate("file", 0) == 0);
  float values[6];
  FAILS(tenport_tensor_read(tensor, TENPORT_FLOAT32, values, sizeof values), TENPORT_BAD_FILE, "/file has been overwritten");
  FAILS(tenport_tensor_read(anew, TENPORT_FLOAT32, values, sizeof values), TENPORT_BAD_FILE, "/file has been overwritten");
  tenport_tensor_release(anew);
  tenport_tensor_release(tensor);
  remove_files();
}
#endif

int main(void) {
  char folder[] = "checkpoint-XXXXXX";
  CHECK(chdir(getenv("TENPORT_TEST_TMPDIR")) == 0 && mkdtemp(folder) && chdir(folder) == 0);
  tenport_tensor_t *small = counting_tensor(2, (int64_t[]){2, 3});
  entries_and_metadata_are_listed(small);
  mapped_tensors_are_private(small);
  a_truncated_file_is_named(small);
  bad_paths_are_named(small);
  an_interrupted_save_leaves_the_old_file(small);
  device_tensors_are_saved_in_their_logical_dtype(small);
  tenport_tensor_release(small);
  CHECK(chdir("..") == 0 && rmdir(folder) == 0);
  return 0;
}
