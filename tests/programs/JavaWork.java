// Workloads with known answers, for Java 11 and later. The first argument picks one. It is run some
// times, then "ready" is printed, and it goes on until it is killed or has run for the seconds in
// the second argument.
package app;

import java.lang.instrument.ClassDefinition;
import java.lang.instrument.Instrumentation;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.util.concurrent.locks.LockSupport;
import java.util.function.IntUnaryOperator;
import java.util.zip.CRC32;
import java.util.zip.Deflater;

public class JavaWork {
    static volatile long sink;
    static int scale = 1000;

    // ---- split

    static long seventy(long value, int[] counts) {
        for (long i = 0; i < counts[0]; i++) value = value * 31 + (value >>> 7) ^ i; // seventy's loop
        return value;
    }

    static long thirty(long value, int[] counts) {
        for (long i = 0; i < counts[1]; i++) value = value * 31 + (value >>> 7) ^ i; // thirty's loop
        return value;
    }

    static final int[] COUNTS = {7000, 3000};

    static void split() {
        sink = seventy(sink, COUNTS); // calls seventy
        sink = thirty(sink, COUNTS); // calls thirty
    }

    // ---- alternate: each of the two takes some microseconds

    static final Deflater DEFLATER = new Deflater(1);
    static final byte[] INPUT = new byte[256];
    static final byte[] OUTPUT = new byte[4096];

    static void compress() {
        for (int i = 0; i < INPUT.length; i += 4) INPUT[i] = (byte) (sink >> (i & 31));
        DEFLATER.setInput(INPUT);
        DEFLATER.deflate(OUTPUT, 0, OUTPUT.length, Deflater.SYNC_FLUSH);
    }

    static void compute() {
        long value = sink;
        for (int i = 0; i < scale; i++) value = value * 31 + (value >>> 7) ^ i;
        sink = value;
    }

    static void alternate() {
        compress();
        compute();
    }

    // ---- jni: see java_native.c

    static native void enterNative();

    static void calledBack() {
        compute();
    }

    static void jni() {
        enterNative();
    }

    // ---- mixed: short methods, so that most samples are in prologues, adapters and stubs

    interface Shape {
        int corners(int a, int b, int c, int d, int e, int f, int g, int h);
    }

    static class Line implements Shape {
        public int corners(int a, int b, int c, int d, int e, int f, int g, int h) { return a + h; }
    }

    static class Ring implements Shape {
        public int corners(int a, int b, int c, int d, int e, int f, int g, int h) { return b + g; }
    }

    static class Star implements Shape {
        public synchronized int corners(int a, int b, int c, int d, int e, int f, int g, int h) {
            return c + f;
        }
    }

    static final Shape[] SHAPES = {new Line(), new Ring(), new Star()};
    static final IntUnaryOperator TWICE = value -> 2 * value;
    static final RuntimeException FAILURE = new RuntimeException();
    static volatile Object kept;

    static void dispatch() {
        int sum = 0;
        for (int i = 0; i < 300; i++) sum += SHAPES[i % 3].corners(i, i, i, i, i, i, i, sum);
        sink = TWICE.applyAsInt(sum);
    }

    static void intrinsics() {
        CRC32 crc = new CRC32();
        crc.update(OUTPUT);
        System.arraycopy(OUTPUT, 1, OUTPUT, 0, scale);
        for (int i = 0; i < 10; i++) sink += (long) Math.sin(crc.getValue() + i) + System.nanoTime();
    }

    static void allocate() {
        for (int i = 0; i < 4; i++) kept = new int[2][scale];
    }

    static void fail(int depth) {
        if (depth == 0) throw FAILURE;
        fail(depth - 1);
    }

    static void recover() {
        try {
            fail(2);
        } catch (RuntimeException expected) {
            sink++;
        }
    }

    static void mixed() {
        dispatch();
        intrinsics();
        allocate();
        recover();
    }

    // ---- unload: two classes of the same shape take turns, and so get each other's memory

    public static class GenA implements Runnable {
        public void run() {
            long value = 1;
            for (long i = 0; i < 100000; i++) value = value * 31 + (value >>> 7) ^ i;
            if (value == 0) throw new IllegalStateException();
        }
    }

    static class Loader extends ClassLoader {
        Runnable make(String name) throws Exception {
            byte[] file = JavaWork.class.getResourceAsStream("JavaWork$GenA.class").readAllBytes();
            file = new String(file, StandardCharsets.ISO_8859_1).replace("GenA", name)
                .getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, file, 0, file.length).getConstructor().newInstance();
        }
    }

    static void runX() throws Exception {
        Runnable task = new Loader().make("GenX");
        for (int i = 0; i < scale / 10; i++) task.run();
    }

    static void runY() throws Exception {
        Runnable task = new Loader().make("GenY");
        for (int i = 0; i < scale / 10; i++) task.run();
    }

    static void unload() throws Exception {
        runX();
        System.gc();
        runY();
        System.gc();
    }

    // ---- redefine: the same, with two classes that stay and an agent that renews their methods

    static Instrumentation agent;

    public static void premain(String options, Instrumentation given) {
        agent = given;
    }

    static class Left {
        static void run() {
            long value = 1;
            for (long i = 0; i < 100000; i++) value = value * 31 + (value >>> 7) ^ i;
            sink = value;
        }
    }

    static class Peer {
        static void run() {
            long value = 1;
            for (long i = 0; i < 100000; i++) value = value * 31 + (value >>> 7) ^ i;
            sink = value;
        }
    }

    static void renew(Class<?> type) throws Exception {
        byte[] file = type.getResourceAsStream(type.getName().substring(4) + ".class").readAllBytes();
        agent.redefineClasses(new ClassDefinition(type, file));
    }

    static void runLeft() {
        for (int i = 0; i < scale / 10; i++) Left.run();
    }

    static void runPeer() {
        for (int i = 0; i < scale / 10; i++) Peer.run();
    }

    static void redefine() throws Exception {
        runLeft();
        renew(Left.class);
        runPeer();
        renew(Peer.class);
    }

    // ---- virtual: needs Java 21

    static void nested(int depth) {
        if (depth > 0) {
            nested(depth - 1);
            return;
        }
        for (int i = 0; i < 20; i++) {
            for (int j = 0; j < 100; j++) compute();
            Thread.yield();
        }
    }

    static void virtual() throws Exception {
        Method start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) () -> nested(50))).join();
    }

    // ---- block

    static void nap() throws Exception {
        Thread.sleep(40);
    }

    static void park() {
        LockSupport.parkNanos(40_000_000);
    }

    static void block() throws Exception {
        nap();
        park();
        for (int i = 0; i < 5000; i++) compute();
    }

    // ---- deep

    static void descend(int depth) {
        if (depth > 0) descend(depth - 1);
        else for (int i = 0; i < 100; i++) compute();
    }

    // ---- deoptimize: a compiled caller relies on Plain having no subclass, and then one is loaded

    static class Plain {
        int value() { return 1; }
    }

    static class Special extends Plain {
        int value() { return 2; }
    }

    static Plain plain = new Plain();

    static void invalidate(boolean now) throws Exception {
        if (!now) return;
        Class.forName("app.JavaWork$Special");
        System.out.println("ready");
        for (;;) compute();
    }

    static void optimistic(boolean now) throws Exception {
        invalidate(now); // is deoptimized here
        sink += plain.value();
    }

    static void deoptimize() throws Exception {
        for (int i = 0; ; i++) optimistic(i == 30000);
    }

    // ---- secret: the text is only ever a constant, an argument and a value on the heap

    static void keep(String text, long number) {
        kept = text + number;
        compute();
    }

    static void secret() {
        keep("swordfish-7731", 0x5ec2e75ec2e7abcdL);
    }

    static void runOnce(String name) throws Exception {
        switch (name) {
            case "split": split(); break;
            case "alternate": alternate(); break;
            case "jni": jni(); break;
            case "mixed": mixed(); break;
            case "unload": unload(); break;
            case "redefine": redefine(); break;
            case "virtual": virtual(); break;
            case "block": block(); break;
            case "deep": descend(1500); break;
            case "deoptimize": deoptimize(); break;
            case "secret": secret(); break;
            default: throw new IllegalArgumentException(name);
        }
    }

    static void runFor(String name, double seconds) throws Exception {
        for (long start = System.nanoTime(); System.nanoTime() - start < seconds * 1e9;) runOnce(name);
    }

    public static void main(String[] arguments) throws Exception {
        scale = Integer.getInteger("scale", scale);
        if (arguments[0].equals("jni")) System.load(System.getProperty("library"));
        for (int i = Integer.getInteger("warm", 1); i > 0; i--) runOnce(arguments[0]);
        System.out.println("ready");
        runFor(arguments[0], arguments.length > 1 ? Double.parseDouble(arguments[1]) : 600);
    }
}
