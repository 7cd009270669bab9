/* Plays a Windows BOINC client for one start of one task. It runs in the client's data folder:
 *
 *     client.exe PROGRAM COMMAND_LINE
 *
 * It starts the program in slots\0, and then answers each line of its input with one line:
 *
 *     <...>    sends that request, and waits until it has been taken
 *     status   prints the latest report
 *     kill     kills the program, as a client does when it gets no answer
 *     wait     prints the program's exit status, once it has one
 *     die      exits at once
 */

#include <stdio.h>
#include <string.h>
#include <windows.h>

#define MAILBOX_BYTES 1024
#define STATUS_OFFSET (5 * MAILBOX_BYTES)
#define TIMEOUT_MILLISECONDS 240000

static void require(int condition, const char *what) {
    if (!condition) {
        printf("cannot %s: error %lu\n", what, GetLastError());
        ExitProcess(1);
    }
}

/* Makes the shared memory under the first name that is free, and writes that name into init_data.xml. */
static char *make_channel(void) {
    for (int number = 0;; number++) {
        char name[32];
        sprintf(name, "shm_boinc_%d", number);
        HANDLE mapping = CreateFileMappingA(INVALID_HANDLE_VALUE, NULL, PAGE_READWRITE, 0, 8 * MAILBOX_BYTES, name);
        require(mapping != NULL, "make the shared memory");
        if (GetLastError() == ERROR_ALREADY_EXISTS) {
            CloseHandle(mapping);
            continue;
        }
        char project[MAX_PATH];
        GetFullPathNameA("projects\\test", MAX_PATH, project, NULL);
        FILE *file = fopen("slots\\0\\init_data.xml", "w");
        require(file != NULL, "write init_data.xml");
        fprintf(file, "<app_init_data>\n<project_dir>%s</project_dir>\n<comm_obj_name>boinc_%d</comm_obj_name>\n", project, number);
        fprintf(file, "<client_pid>%lu</client_pid>\n<gpu_type></gpu_type>\n</app_init_data>\n", GetCurrentProcessId());
        fclose(file);
        return MapViewOfFile(mapping, FILE_MAP_ALL_ACCESS, 0, 0, 0);
    }
}

static HANDLE start(const char *program, const char *arguments) {
    static char line[40000];
    char slot[MAX_PATH];
    STARTUPINFOA startup = {.cb = sizeof startup};
    PROCESS_INFORMATION process;
    DWORD flags = CREATE_NEW_PROCESS_GROUP | CREATE_NO_WINDOW;
    snprintf(line, sizeof line, "%s %s", program, arguments);
    GetFullPathNameA("slots\\0", MAX_PATH, slot, NULL);
    require(CreateProcessA(program, line, NULL, NULL, FALSE, flags, NULL, slot, &startup, &process), "start the task");
    return process.hProcess;
}

int main(int count, char **arguments) {
    require(count == 3, "read the arguments");
    char *channel = make_channel();
    volatile char *request_is_full = channel;
    HANDLE task = start(arguments[1], arguments[2]);
    char line[MAILBOX_BYTES];
    while (fgets(line, sizeof line - 1, stdin) && strcmp(line, "die\n") != 0) {
        if (line[0] == '<') {
            strcpy(channel + 1, line);
            MemoryBarrier();
            *request_is_full = 1;
            for (int waited = 0; *request_is_full; waited += 10) {
                int is_running = WaitForSingleObject(task, 10) == WAIT_TIMEOUT;
                require(!*request_is_full || (is_running && waited < TIMEOUT_MILLISECONDS), "deliver the request");
            }
        } else if (strcmp(line, "status\n") == 0) {
            for (char *letter = channel + STATUS_OFFSET + 1; channel[STATUS_OFFSET] && *letter; letter++) {
                putchar(*letter == '\n' ? ' ' : *letter);
            }
        } else if (strcmp(line, "kill\n") == 0) {
            require(TerminateProcess(task, 0), "kill the task");
        } else if (strcmp(line, "wait\n") == 0) {
            DWORD status;
            require(WaitForSingleObject(task, TIMEOUT_MILLISECONDS) == WAIT_OBJECT_0, "wait for the task");
            GetExitCodeProcess(task, &status);
            printf("%ld", (long)status);
        }
        putchar('\n');
        fflush(stdout);
    }
    return 0;
}
