/* Built as a shared library, and again as a part of the program, with FUNCTION as its one public name. */
static int helper(int n) { return n % 3; }

int FUNCTION(int n) {
    int sum = 0;
    for (int i = 0; i < n; i++)
        sum += helper(i);
    return sum;
}
