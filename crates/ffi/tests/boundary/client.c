/* A host in C: good requests, then every way of getting one wrong. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hermes_issues.h"

static int failures = 0;

/* Answers every question with the text in `context`. */
static void answer_with(void *context, const HermesIssuesBytes *question, HermesIssuesBytes *answer) {
    static const char expected[] = "{\"ask\":\"settings\"}";
    failures += question->len != strlen(expected) || memcmp(question->data, expected, question->len) != 0;
    answer->data = context;
    answer->len = context ? strlen(context) : 0;
}

static void expect(const char *request, size_t len, HermesIssuesCallback callback, char *answer, const char *wanted) {
    HermesIssuesBuffer response = hermes_issues_call((const uint8_t *)request, len, callback, answer);
    char *text = calloc(response.len + 1, 1);
    memcpy(text, response.data, response.len);
    if (!strstr(text, wanted)) {
        fprintf(stderr, "expected %s in %s\n", wanted, text);
        failures++;
    }
    free(text);
    hermes_issues_free(response);
}

int main(void) {
    const char *claimed = "{\"data_dir\":\".\",\"call\":\"slash\",\"text\":\"claimed\"}and no NUL after it";
    size_t len = strchr(claimed, '}') - claimed + 1;
    const char *not_utf8 = "{\"data_dir\":\".\",\"call\":\"slash\",\"text\":\"\xff\xfe\"}";
    HermesIssuesBuffer nothing = {NULL, 0};

    failures += hermes_issues_abi_version() != HERMES_ISSUES_ABI_VERSION;
    expect(claimed, len, answer_with, "{\"value\":{\"repo\":\"acme/widgets\"}}", "This profile holds no issue.");
    expect(claimed, len, answer_with, "{\"value\":null}", "set plugins.entries.hermes-issue-orchestrator.settings.repo");
    expect(claimed, len, answer_with, "\xff", "an answer that it cannot read");
    expect(claimed, len, answer_with, NULL, "no answer");
    expect(claimed, len, NULL, NULL, "no answer");
    expect(NULL, 10, answer_with, NULL, "null pointer");
    expect(claimed, 0, answer_with, NULL, "bad_request");
    expect(claimed, len - 1, answer_with, NULL, "bad_request");
    expect(claimed, (size_t)-1, answer_with, NULL, "the limit is");
    expect(not_utf8, strlen(not_utf8), answer_with, NULL, "bad_request");
    hermes_issues_free(nothing);

    puts(failures ? "failed" : "ok");
    return failures;
}
