/** Spends a given number of seconds in hotLoop, called through middle. */
public class JitHot {
    static long hotLoop(int rounds) {
        long sum = 1;
        for (int i = 0; i < rounds; i++)
            sum = (sum * 31 + i) % 1000003;
        return sum;
    }

    static long middle() {
        return hotLoop(2000) + 1;
    }

    public static void main(String[] arguments) {
        long end = System.nanoTime() + (long)(Double.parseDouble(arguments[0]) * 1e9);
        long sum = 0;
        while (System.nanoTime() < end)
            sum += middle();
        System.out.println(sum > 0);
    }
}
