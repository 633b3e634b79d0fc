/* The native method of JavaWork.java. It works a little, and calls back into Java. JNI's header is
 * not needed for that: the functions have fixed places in a table. */
#include <stdint.h>

enum {
    GET_STATIC_METHOD_ID = 113,
    CALL_STATIC_VOID_METHOD = 141,
};

struct jni_environment {
    void *const *functions;
};

typedef void *get_method_function(struct jni_environment *, void *, const char *, const char *);
typedef void call_function(struct jni_environment *, void *, void *, ...);

static volatile uint64_t sink;

__attribute__((noinline)) static void native_work(void) {
    for (unsigned i = 0; i < 1000; i++)
        sink = sink * 31 + i;
}

void Java_app_JavaWork_enterNative(struct jni_environment *environment, void *owner);

void Java_app_JavaWork_enterNative(struct jni_environment *environment, void *owner) {
    static void *method;
    if (!method)
        method = ((get_method_function *)environment->functions[GET_STATIC_METHOD_ID])(
            environment, owner, "calledBack", "()V");
    ((call_function *)environment->functions[CALL_STATIC_VOID_METHOD])(environment, owner, method);
    native_work();
    sink++;
}
