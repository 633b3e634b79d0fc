import java.util.Scanner;

/** See paced_tree.py. */
public class PacedTree {
    static final int DEPTH = 14;
    static final int ROUNDS = 300;

    PacedTree left;
    PacedTree right;

    static PacedTree build(int depth) {
        if (depth == 0)
            return null;
        PacedTree tree = new PacedTree();
        tree.left = build(depth - 1);
        tree.right = build(depth - 1);
        return tree;
    }

    static int count(PacedTree tree) {
        return tree == null ? 1 : 1 + count(tree.left) + count(tree.right);
    }

    public static void main(String[] arguments) {
        for (Scanner input = new Scanner(System.in); input.hasNextLine(); input.nextLine()) {
            long began = System.nanoTime();
            long total = 0;
            for (int round = 0; round < ROUNDS; round++)
                total += count(build(DEPTH));
            System.out.println(total > 0 ? (System.nanoTime() - began) / 1e9 : 0);
        }
    }
}
