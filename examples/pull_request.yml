# A job of GitHub Actions. It compares a pull request with its base, posts the table as a comment, and fails above 1%.
# GitHub gives a pull request from a fork no right to comment. For those, append the file to $GITHUB_STEP_SUMMARY.
permissions: {contents: read, pull-requests: write}
steps:
  - uses: actions/checkout@v6
    with: {path: new}
  - uses: actions/checkout@v6
    with: {path: old, ref: "${{ github.base_ref }}"}
  # Install Valgrind and ppamltracer here.
  - run: >
      ppamltracer bench --count instructions --fail-above 1 --markdown --setup 'make -C old' --setup 'make -C new'
      old/model new/model > comment.md
  - if: ${{ !cancelled() && hashFiles('comment.md') != '' }}
    run: gh pr comment ${{ github.event.number }} --repo ${{ github.repository }} --body-file comment.md
    env: {GH_TOKEN: "${{ github.token }}"}
