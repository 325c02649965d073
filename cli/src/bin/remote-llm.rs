fn main() {
    remote_llm::main()
}
