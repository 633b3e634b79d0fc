/* Turns the names in a class file into those of Java's source. They are the same in each run, also
 * for the classes that the JVM generates. */
#pragma once

#include "format/support/buffer.h"

/* As the class file has them, in its "modified UTF-8". */
struct java_method_names {
    struct bytes class_name;  /* app/Parser */
    struct bytes name;        /* parse */
    struct bytes signature;   /* ([Ljava/lang/String;I)J */
    struct bytes source_file; /* Parser.java; may be empty */
};

/* app.Parser.parse */
void java_put_name(struct buffer *out, const struct java_method_names *names);
/* app.Parser.parse(java.lang.String[], int) */
void java_put_full_name(struct buffer *out, const struct java_method_names *names);
/* app/Parser.java, or nothing */
void java_put_source_file(struct buffer *out, const struct java_method_names *names);
