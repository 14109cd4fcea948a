// Package lent searches the folders that a sandbox borrows for what the secret
// rules keep home. It changes nothing in them: package sandbox covers what it finds.
//
// Most of a lent folder is what a package manager has installed. That is public,
// and builds need it, test keys and all. So an installed file counts only if it
// is named as a file of logins is, such as .env or .npmrc. A file that somebody
// has added or edited since is judged as one of the checkout would be.
//
// What has been learnt of a folder is remembered, with the status of each folder
// in it and of the files that matter. A later search reads only what has changed.
package lent
