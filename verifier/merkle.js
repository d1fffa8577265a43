// Proofs in the trees of RFC 9162 (spec/log.md). A tree is a size and a root in base64.

const EMPTY_ROOT = "47DEQpj8HBSa+/TImW+5JCeuQeRkm5NMpJWZG3hSuFU=";

// Sizes may exceed the 32 bits of JavaScript's shift operators.
const half = number => Math.floor(number / 2);

/** Return the root that a path leads to from a node, and the root of all up to that node.

The node is at `index` in a row whose last is at `last`. Return null if the path's length is wrong.
*/
async function climb(node, index, last, path) {
	let root = node;
	let prefixRoot = node;
	for (const sibling of path.map(fromBase64)) {
		if (last === 0) return null;
		// A node on the right edge has no sibling until it is a right child.
		while (index === last && index % 2 === 0) [index, last] = [half(index), half(last)];
		if (index % 2) {
			prefixRoot = await sha256([1], sibling, prefixRoot);
			root = await sha256([1], sibling, root);
		} else {
			root = await sha256([1], root, sibling);
		}
		[index, last] = [half(index), half(last)];
	}
	return last === 0 ? { root: toBase64(root), prefixRoot: toBase64(prefixRoot) } : null;
}

/** Return whether a path puts the canonical JSON of `leaf` at `index` in a tree. */
async function isIncluded(leaf, index, path, tree) {
	if (index >= tree.size) return false;
	const found = await climb(await sha256([0], canonical(leaf)), index, tree.size - 1, path);
	return found?.root === tree.root;
}

/** Return whether a consistency proof shows that `tree` begins with the smaller tree `prefix`. */
async function isPrefix(prefix, proof, tree) {
	if (prefix.size === 0 || prefix.size >= tree.size) return false;
	let [index, last] = [prefix.size - 1, tree.size - 1];
	while (index % 2) [index, last] = [half(index), half(last)];
	const [first, ...path] = index === 0 ? [prefix.root, ...proof] : proof;
	const found = first && (await climb(fromBase64(first), index, last, path));
	return found?.root === tree.root && found.prefixRoot === prefix.root;
}
