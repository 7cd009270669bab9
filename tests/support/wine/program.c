/* An ordinary Windows program, which a test watches and steers through files in the folder that is its first argument.
 *
 * It prints its other arguments and what it finds, damages its folder, and leaves a grandchild as an orphan. The two
 * then add a byte to the files `parent` and `orphan` every few milliseconds. It saves a checkpoint when the file `save`
 * appears, and exits with the status in the file `exit`.
 */

#include <stdio.h>
#include <stdlib.h>
#include <windows.h>

static const wchar_t *control_folder;

static FILE *open_control(const wchar_t *name, const wchar_t *mode) {
    wchar_t path[MAX_PATH];
    swprintf(path, MAX_PATH, L"%ls\\%ls", control_folder, name);
    return _wfopen(path, mode);
}

static void beat(const wchar_t *name) {
    FILE *file = open_control(name, L"a");
    fputc('.', file);
    fclose(file);
    Sleep(20);
}

static void start_self(const wchar_t *role) {
    wchar_t path[MAX_PATH], line[2 * MAX_PATH];
    STARTUPINFOW startup = {.cb = sizeof startup};
    PROCESS_INFORMATION process;
    GetModuleFileNameW(NULL, path, MAX_PATH);
    swprintf(line, 2 * MAX_PATH, L"program \"%ls\" %ls", control_folder, role);
    CreateProcessW(path, line, NULL, NULL, FALSE, CREATE_NEW_PROCESS_GROUP, NULL, NULL, &startup, &process);
}

static void print_file(const char *name) {
    char line[100] = "absent\n";
    FILE *file = fopen(name, "r");
    if (file) {
        fgets(line, sizeof line, file);
        fclose(file);
    }
    printf("%s: %s", name, line);
}

static void write_file(const char *name, const char *text) {
    FILE *file = fopen(name, "w");
    if (file) {
        fputs(text, file);
        fclose(file);
    }
}

static void describe_start(int count, wchar_t **arguments) {
    for (int index = 2; index < count; index++) {
        char text[200];
        WideCharToMultiByte(CP_UTF8, 0, arguments[index], -1, text, sizeof text, NULL, NULL);
        printf("[%s]", text);
    }
    printf("\ncores: %s, GPUs: %s\n", getenv("OMP_NUM_THREADS"), getenv("CUDA_VISIBLE_DEVICES"));
    print_file("data/input");
    print_file("state");
    fflush(stdout);
    fputs("the program has started\n", stderr);
    fflush(stderr);
}

int wmain(int count, wchar_t **arguments) {
    control_folder = arguments[1];
    const wchar_t *role = count == 3 ? arguments[2] : L"";
    if (wcscmp(role, L"child") == 0) {
        start_self(L"orphan");
        return 0;
    }
    while (wcscmp(role, L"orphan") == 0) {
        beat(L"orphan");
    }
    describe_start(count, arguments);
    write_file("data/input", "spoilt\n");
    SetFileAttributesA("data/input", FILE_ATTRIBUTE_READONLY);
    write_file(getenv("MUSTER_PROGRESS"), "0.25\n");
    start_self(L"child");
    for (int is_saved = 0;; beat(L"parent")) {
        FILE *file;
        unsigned status;
        if (!is_saved && (file = open_control(L"save", L"r"))) {
            fclose(file);
            FILE *state = fopen("state", "w");
            fputs("first half, ", state);
            fflush(state);
            beat(L"saving");
            Sleep(1500);
            fputs("second half\n", state);
            is_saved = fclose(state) == 0;
        }
        if ((file = open_control(L"exit", L"r"))) {
            if (fscanf(file, "%x", &status) == 1) {
                return (int)status;
            }
            fclose(file);
        }
    }
}
