// The loop that each compiler's program runs over its files.

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// `data` ends in a zero, which `bytes` does not count.
typedef struct {
    char *data;
    size_t bytes;
} File;

static double processor_seconds(void);
// Prints why, if it fails.
static bool compile(File file);

static File read_file(const char *path) {
    FILE *stream = fopen(path, "rb");
    if (!stream) {
        perror(path);
        exit(2);
    }
    fseek(stream, 0, SEEK_END);
    size_t bytes = ftell(stream);
    rewind(stream);
    char *data = calloc(bytes + 1, 1);
    File file = {data, fread(data, 1, bytes, stream)};
    fclose(stream);
    return file;
}

// `paths` ends in a null. Returns the exit status.
static int compile_all(const char *compiler, double most_seconds, char **paths) {
    // A busy machine inflates even processor time, so a kernel that is over gets more tries.
    const int TRIES = 5;
    int passed = 0, failed = 0;
    for (; *paths; paths++) {
        File file = read_file(*paths);
        bool is_compiled;
        double seconds;
        int tries = 0;
        do {
            double start = processor_seconds();
            is_compiled = compile(file);
            seconds = processor_seconds() - start;
        } while (is_compiled && seconds > most_seconds && ++tries < TRIES);
        free(file.data);
        bool has_passed = is_compiled && seconds <= most_seconds;
        printf("%s %6.2f s %s\n", has_passed ? "ok    " : is_compiled ? "SLOW  " : "FAILED", seconds, *paths);
        fflush(stdout);
        passed += has_passed;
        failed += !has_passed;
    }
    printf("%s: %d passed, %d failed\n", compiler, passed, failed);
    return failed > 0;
}
